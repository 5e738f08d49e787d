# Each stage depends on its own section of the config, so a new budget reruns nothing before
# `threshold`. results/config/library is a link to the installed demur's version.
stages:
  configure:
    cmd: python stages/configure.py
    deps:
      - stages/configure.py
      - src/demur
      - conf
    params:
      - params.yaml:
    outs:
      - results/config/inputs.json
      - results/config/engine.json
      - results/config/split.json
      - results/config/calibrator.json
      - results/config/policy.json
      - results/config/score.json
      - results/config/audit.json
      - results/config/stress.json
      - results/config/report.json
      - results/config/tracking.json
      - results/config/library:
          cache: false

  dump:
    cmd: python stages/dump.py
    deps:
      - stages/dump.py
      - src/demur
      - results/config/library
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
      - stages/split.py
      - src/demur
      - results/config/library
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
      - stages/calibrate.py
      - src/demur
      - results/config/library
      - results/config/calibrator.json
      - results/splits/calibration
    outs:
      - results/calibration.json

  threshold:
    cmd: python stages/threshold.py
    deps:
      - stages/threshold.py
      - src/demur
      - results/config/library
      - results/config/policy.json
      - results/calibration.json
      - results/splits/calibration
      - results/splits/validation
    outs:
      - results/bundle.json
      - results/plan.json

  score:
    cmd: python stages/score.py
    deps:
      - stages/score.py
      - src/demur
      - results/config/library
      - results/config/score.json
      - results/config/audit.json
      - results/bundle.json
      - results/splits/calibration
      - results/splits/validation
      - results/splits/test
    outs:
      - results/audit.json
      - results/predictions.parquet
      - results/records.parquet
    metrics:
      - results/metrics.json:
          cache: false

  degrade:
    cmd: python stages/degrade.py
    deps:
      - stages/degrade.py
      - src/demur
      - results/config/library
      - results/config/inputs.json
      - results/config/engine.json
      - results/config/score.json
      - results/config/stress.json
      - results/splits/${score.split}
      - ${model}
      - ${receipts}
    outs:
      - results/degraded

  stress:
    cmd: python stages/stress.py
    deps:
      - stages/stress.py
      - src/demur
      - results/config/library
      - results/config/score.json
      - results/bundle.json
      - results/splits/${score.split}
      - results/degraded
    outs:
      - results/stress.json

  report:
    cmd: python stages/report.py
    deps:
      - stages/report.py
      - src/demur
      - results/config/library
      - results/config/inputs.json
      - results/config/report.json
      - results/provenance.json
      - results/splits/summary.json
      - results/calibration.json
      - results/bundle.json
      - results/plan.json
      - results/audit.json
      - results/stress.json
    outs:
      - results/report.html
      - results/summary.txt
      - results/tables
      - results/figures
      - results/plots
      - results/environment.json:
          cache: false

  track:
    cmd: python stages/track.py
    deps:
      - stages/track.py
      - results/config/split.json
      - results/config/calibrator.json
      - results/config/policy.json
      - results/config/audit.json
      - results/config/stress.json
      - results/config/report.json
      - results/config/tracking.json
      - results/provenance.json
      - results/bundle.json
      - results/metrics.json
      - results/audit.json
      - results/stress.json
      - results/report.html
    outs:
      # Uncached and ignored by git, so that a new clone or a restored result is logged too.
      - results/tracked.json:
          cache: false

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
