"""What a no-op `dvc repro` and a new budget cost on the demo, in a scratch project."""

import re
import time
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import race
from demur.pipeline.init import init
from demur.pipeline.tools import run

OPEN_STORE = "import mlflow; mlflow.MlflowClient('sqlite:///mlflow.db').search_experiments()"


def succeed(*command):
    done = run(project, *command, MLFLOW_DISABLE_TELEMETRY="true")
    assert done.returncode == 0, done.stderr


def new_budget():
    params = project / "params.yaml"
    params.write_text(re.sub(r"(?<=reviews_per_100: )\d+", str(next(budgets)), params.read_text()))
    succeed("dvc", "repro")


with TemporaryDirectory() as scratch:
    project, budgets = Path(scratch), count(11)
    init(project, None, None)
    start = time.perf_counter()
    succeed("dvc", "repro")
    print(f"the whole demo: {time.perf_counter() - start:.0f} s")
    idle, budget, dvc, mlflow = race(
        lambda: succeed("dvc", "repro"),
        new_budget,
        lambda: succeed("dvc", "stage", "list"),
        lambda: succeed("python", "-c", OPEN_STORE),
        rounds=9,
    )
    print(f"no-op: {idle:.1f} s; start-up of DVC {dvc:.1f} s, of MLflow none")
    print(
        f"new budget: {budget:.1f} s; start-up of DVC {dvc:.1f} s, of MLflow {mlflow:.1f} s; "
        f"{budget / (dvc + mlflow):.2f} times their sum"
    )
