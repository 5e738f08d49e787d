# Each stage depends on its own sections of the config, so a new budget reruns nothing before
# `threshold`, and on a digest of stages/ and of demur's code.
stages:
  configure:
    cmd: python stages/configure.py
    deps:
      - stages
      - src/demur
      - conf
      - params.yaml
    outs:
      - results/config

  dump:
    cmd: python stages/dump.py
    deps:
      - results/config/code/dump.txt
      - results/config/inputs.json
      - results/config/engine.json
      - ${model}
      - ${receipts}
    outs:
      - results/dump
      - results/provenance.json

  split:
    cmd: python stages/split.py
    deps:
      - results/config/code/split.txt
      - results/config/split.json
      - results/dump
    outs:
      - results/splits/calibration
      - results/splits/validation
      - results/splits/test
      - results/splits/summary.json

  calibrate:
    cmd: python stages/calibrate.py
    deps:
      - results/config/code/calibrate.txt
      - results/config/calibrator.json
      - results/splits/calibration
    outs:
      - results/calibration.json

  threshold:
    cmd: python stages/threshold.py
    deps:
      - results/config/code/threshold.txt
      - results/config/policy.json
      - results/calibration.json
      - results/splits/calibration
      - results/splits/validation
    outs:
      - results/bundle.json
      - results/plan.json

  degrade:
    cmd: python stages/degrade.py
    deps:
      - results/config/code/degrade.txt
      - results/config/inputs.json
      - results/config/engine.json
      - results/config/score.json
      - results/config/stress.json
      - results/splits/${score.split}
      - ${model}
      - ${receipts}
    outs:
      - results/degraded

  score:
    cmd: python stages/score.py
    deps:
      - results/config/code/score.txt
      - results/config/score.json
      - results/config/audit.json
      - results/bundle.json
      - results/plan.json
      - results/splits
      - results/degraded
    outs:
      - results/audit.json
      - results/predictions.parquet
      - results/records.parquet
      - results/stress.json
    metrics:
      - results/metrics.json:
          cache: false

  report:
    cmd: python stages/report.py
    deps:
      - results/config/code/report.txt
      - results/config/inputs.json
      - results/config/report.json
      - results/provenance.json
      - results/splits/summary.json
      - results/calibration.json
      - results/bundle.json
      - results/plan.json
      - results/audit.json
      - results/stress.json
      - ${receipts}
    outs:
      - results/report.html
      - results/summary.txt
      - results/advice.json
      - results/tables
      - results/figures
      - results/plots
      - results/environment.json:
          cache: false

  track:
    cmd: python stages/track.py
    deps:
      - results/config
      - results/dump
      - results/provenance.json
      - results/splits
      - results/calibration.json
      - results/bundle.json
      - results/plan.json
      - results/degraded
      - results/audit.json
      - results/predictions.parquet
      - results/records.parquet
      - results/stress.json
      - results/metrics.json
      - results/report.html
      - results/summary.txt
      - results/advice.json
      - results/tables
      - results/figures
      - results/plots
      - results/environment.json
      - stages
      - src/demur
      - params.yaml
    outs:
      # Uncached and ignored by git, so that a new clone or a restored result is logged too.
      - results/tracked.json:
          cache: false

# params.yaml is a plain dependency above, so that no value of it is copied into dvc.lock.
params:
  - params.yaml

plots:
  - Reliability:
      template: simple
      x: confidence
      y:
        results/plots/reliability_before.csv: accuracy
        results/plots/reliability_after.csv: accuracy
  - Risk against coverage:
      template: simple
      x: coverage
      y:
        results/plots/risk_coverage_before.csv: selective_risk
        results/plots/risk_coverage_after.csv: selective_risk
  - What capacity buys:
      template: simple
      x: capacity
      y:
        results/plots/capacity.csv: selective_risk
