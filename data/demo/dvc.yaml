# These stages run only while the project's params.yaml points at their outputs.
stages:
  render:
    cmd:
      - python -m demur.demo render receipts --count ${receipts} --prefix synthetic
      - python -m demur.demo render training --count ${training_receipts} --prefix training
    deps:
      - params.yaml
      - ../../src/demur/demo
    outs:
      - receipts
      - training

  train:
    cmd:
      - python -m demur.demo train training models/v1 ${models.v1}
      - python -m demur.demo train training models/v2 ${models.v2}
    deps:
      - training
      - ../../src/demur/demo
    outs:
      - models/v1
      - models/v2
