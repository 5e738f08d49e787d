"""Real projects, servers and stores for the end-to-end tests."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import requests
import yaml
from mlflow import MlflowClient

from demur import Bundle
from demur.pipeline.template import DEMO_FILES, FILES
from tests.samples import demur_says, predictions

ROOT = Path(__file__).parents[2]
SAVED = predictions(classes=["<b>", "$x$", "50%"], sources={"café": (0.5, 2), "caf?": (0.5, 2)})
GIT_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "demur tests"), ("EMAIL", "tests@example.invalid"))
}


def copy_checkout(target):
    """The project's files as an archive would hold them."""
    for name in (
        *FILES,
        *DEMO_FILES,
        "src",
        "data/demo/loop.sh",
        "Makefile",
        "README.md",
        "pyproject.toml",
    ):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(
                ROOT / name, target / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(ROOT / name, target / name)
    return Project(target)


@dataclass
class Project:
    root: Path
    scripts: str = sysconfig.get_path("scripts")

    def environment(self, **variables):
        return (
            os.environ | GIT_IDENTITY | {"PATH": f"{self.scripts}:{os.environ['PATH']}"} | variables
        )

    def copy(self, target):
        shutil.copytree(self.root, target, symlinks=True, dirs_exist_ok=True)
        return Project(target, self.scripts)

    def make(self, target):
        """With this environment in place of a new one, whose install `make test` has shown."""
        return self.sh(f"make --no-print-directory -o .venv/.workflow VENV='{sys.prefix}' {target}")

    def sh(self, script, status=0, quiet=True, **variables):
        """A shell script's output. It must end with `status` and, if `quiet`, no traceback."""
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=self.root,
            env=self.environment(**variables),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        assert done.returncode == status, done.stdout
        assert not quiet or "Traceback" not in done.stdout, done.stdout
        return done.stdout

    def demur(self, arguments, status=0):
        """In this process, which spares the seconds that MLflow takes to import."""
        with contextlib.chdir(self.root):
            said = demur_says(*arguments.split())
        assert said.status == status, said
        return said.out + said.err

    def repro(self, *targets, **variables):
        """The stages that really ran."""
        return re.findall(
            r"Running stage '(.+)'", self.sh(f"dvc repro {' '.join(targets)}", **variables)
        )

    def edit(self, name, old, new):
        text = (self.root / name).read_text("utf-8")
        assert old in text
        (self.root / name).write_text(text.replace(old, new, 1), "utf-8")

    def read(self, name):
        return yaml.safe_load((self.root / name).read_bytes())

    @property
    def store(self):
        return f"sqlite:///{self.root / 'mlflow.db'}"

    def runs(self, uri=None):
        """Oldest first."""
        client = MlflowClient(uri or self.store)
        experiment = client.get_experiment_by_name("demur").experiment_id
        return list(client.search_runs([experiment], order_by=["start_time ASC"]))

    @contextlib.contextmanager
    def serving(self, command, port, until=None, **variables):
        """Until its log holds the text `until`, or else until it answers, it is waited for."""
        with (self.root.parent / f"server-{port}.log").open("w+") as log:
            options = {"stdout": log, "stderr": log, "start_new_session": True, "shell": True}
            process = subprocess.Popen(
                command, cwd=self.root, env=self.environment(**variables), **options
            )
            try:
                for _ in range(1500):
                    assert process.poll() is None, Path(log.name).read_text()
                    if until and until in Path(log.name).read_text():
                        break
                    with contextlib.suppress(requests.ConnectionError):
                        if (
                            not until
                            and requests.get(f"http://127.0.0.1:{port}/health", timeout=60).ok
                        ):
                            break
                    time.sleep(0.2)
                yield f"http://127.0.0.1:{port}"
            finally:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def tracking_server(self, port):
        home = self.root.parent
        command = (
            f"mlflow server --host 127.0.0.1 --port {port} --workers 1 "
            f"--backend-store-uri sqlite:///{home}/shared.db --artifacts-destination {home}/shared"
        )
        return self.serving(command, port, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def how_to(page, heading):
    """The shell commands that a section of the docs gives, as one script."""
    section = (ROOT / "docs" / page).read_text("utf-8").split(f"# {heading}\n")[1].split("\n## ")[0]
    return "\n".join(re.findall(r"(?s)```sh\n(.*?)```", section))


def invoke(address, frame):
    # json.dumps keeps every digit of a float, which DataFrame.to_json does not.
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    body = json.dumps({"dataframe_records": records})
    return requests.post(
        f"{address}/invocations", body, headers={"Content-Type": "application/json"}, timeout=60
    )


def assert_all_decide_alike(results, records, address, scratch):
    """Library, command line and server, on shuffled rows in batches that keep receipts whole."""
    stored = (
        pd.read_parquet(results / "predictions.parquet").query("split == 'test'").set_index("image")
    )
    records = records[records.image.isin(stored.index)].sample(frac=1, random_state=0)
    assert len(records) == len(stored)
    bundle = Bundle.load(results / "bundle.json")
    for _, batch in records.groupby(pd.factorize(records.receipt_id)[0] % 3):
        batch.to_parquet(scratch / "batch.parquet")
        expected = stored.loc[batch.image]
        decisions = np.where(expected.accepted, "accept", "review")
        wanted = list(zip(expected.predicted, expected.confidence, decisions, strict=True))
        for answers in (
            map(vars, bundle.decide_records(batch.to_dict("records"))),
            demur_says("decide", results / "bundle.json", scratch / "batch.parquet").rows,
            invoke(address, batch).json()["predictions"],
        ):
            assert [
                (a["predicted"], float(a["confidence"]), a["decision"]) for a in answers
            ] == wanted
