"""How long `dvc repro` takes on the demo: at first, with nothing to do, and after an edit."""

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


def edit_a_script():
    with (project / "stages/report.py").open("a") as script:
        script.write("# edited\n")
    succeed("dvc", "repro")


with TemporaryDirectory() as scratch:
    project, budgets = Path(scratch), count(11)
    init(project, None, None)
    start = time.perf_counter()
    succeed("dvc", "repro")
    print(f"the whole demo: {time.perf_counter() - start:.0f} s")
    idle, budget, edited, dvc, mlflow = race(
        lambda: succeed("dvc", "repro"),
        new_budget,
        edit_a_script,
        lambda: succeed("dvc", "stage", "list"),
        lambda: succeed("python", "-c", OPEN_STORE),
        rounds=3,
    )
    print(f"`dvc repro` with nothing to do: {idle:.1f} s, of which {dvc:.1f} s is DVC starting")
    print(
        f"a new budget, scored and logged: {budget:.1f} s, which is {budget / (dvc + mlflow):.1f} "
        f"times what DVC ({dvc:.1f} s) and MLflow ({mlflow:.1f} s) take to start"
    )
    print(f"after an edit of a stage's script, which reruns every stage: {edited:.0f} s")
