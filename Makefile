PYTHON ?= python3
VENV := $(CURDIR)/.venv
INSTALL := "$(VENV)/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt
IN_VENV := PATH="$(VENV)/bin:$$PATH"

export DVC_NO_ANALYTICS := 1
export MLFLOW_DISABLE_TELEMETRY := true
# Few of the installed files are ever imported, so Python compiles each on its first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test check lint ui loop label-studio track setup

run: setup
	$(IN_VENV) dvc repro
	@echo; cat results/summary.txt
	@echo; echo "Report:    results/report.html"; echo "MLflow UI: make ui"

# A third process keeps two cores busy while a test waits for a server or the disk.
test: lint
	$(IN_VENV) pytest -n 3 --dist loadgroup

# All that needs no new environment, server, download, pipeline run or long simulation.
check: lint
	$(IN_VENV) pytest -n 2 --dist loadfile -m "not workflow and not simulation" \
	  --ignore tests/workflow --ignore tests/label_studio/test_server.py

lint: .venv/.dev
	$(IN_VENV) ruff check .
	$(IN_VENV) ruff format --check .
	$(IN_VENV) mypy
	$(IN_VENV) lint-imports

ui: setup
	@$(IN_VENV) demur ui

# The review loop on synthetic days, with the demo's receipts and first model.
loop: setup
	$(IN_VENV) dvc repro --quiet data/demo/dvc.yaml
	@$(IN_VENV) data/demo/loop.sh

# Two days and a recheck in a real Label Studio, which gets an environment of its own (1 GB).
label-studio: .venv/.dev .venv/label-studio/bin/label-studio
	LABEL_STUDIO="$(VENV)/label-studio/bin/label-studio" $(IN_VENV) pytest tests/label_studio

.venv/label-studio/bin/label-studio: | .venv/bin/python
	$(PYTHON) -m venv .venv/label-studio
	.venv/label-studio/bin/pip install --quiet --disable-pip-version-check 'label-studio==1.23.*'

# Log the present result again, after MLFLOW_TRACKING_URI has changed or a store was lost.
track: setup
	@rm -f results/tracked.json
	$(IN_VENV) dvc repro

# DVC needs telling when there is no git repository, as in an unpacked archive.
setup: .venv/.workflow
	@if [ ! -e .git ]; then $(IN_VENV) dvc config --local core.no_scm true; \
	elif grep -qs no_scm .dvc/config.local; then $(IN_VENV) dvc config --local -u core.no_scm; fi

.venv/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "demur needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.workflow: pyproject.toml constraints.txt | .venv/bin/python
	$(INSTALL) -e '.[workflow]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | .venv/bin/python
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.workflow
