"""Which MLflow store a project uses, and safe access to it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from demur.errors import InputError
from demur.secrets import redact
from demur.steps.config import TrackingConfig
from demur.tracking.moving import ARTIFACTS, follow_move
from demur.tracking.view import experiment_tags

SQLITE = "sqlite:///"


def project_root() -> Path:
    """The real checkout, also when a queued experiment runs in a copy of it."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def store_uri(config: TrackingConfig) -> str:
    uri = config.uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}mlflow.db"
    return f"{SQLITE}{project_root() / uri.removeprefix(SQLITE)}" if uri.startswith(SQLITE) else uri


@dataclass(frozen=True)
class Store:
    client: MlflowClient
    uri: str
    config: TrackingConfig

    def experiment_id(self) -> str:
        """Made on first use, with its artifacts beside the database if that is a file."""
        if found := self.client.get_experiment_by_name(self.config.experiment):
            if found.lifecycle_stage != "active":
                self.client.restore_experiment(found.experiment_id)
            return str(found.experiment_id)
        artifacts = None
        if self.uri.startswith(SQLITE):
            artifacts = (Path(self.uri.removeprefix(SQLITE)).parent / ARTIFACTS).as_uri()
        return self.client.create_experiment(self.config.experiment, artifacts, experiment_tags())

    def tagged(self, tag: str, value: str, *, everywhere: bool = False) -> list[Run]:
        """Runs by one of demur's hashes. `everywhere` adds other experiments and deleted runs."""
        view = ViewType.ALL if everywhere else ViewType.ACTIVE_ONLY
        if everywhere:
            experiments = list(self.client.search_experiments(view))
        else:
            named = self.client.get_experiment_by_name(self.config.experiment)
            experiments = [named] if named else []
        runs: list[Run] = []
        ids, token = [each.experiment_id for each in experiments], None
        while ids:
            page = self.client.search_runs(ids, f"tags.`{tag}` = '{value}'", view, page_token=token)
            runs += page
            if not (token := page.token):
                break
        return runs

    def finished(self, result_digest: str) -> Run | None:
        runs = self.tagged("demur.result", result_digest)
        return next((run for run in runs if run.info.status == "FINISHED"), None)

    def run(self, reference: str) -> Run:
        """A finished run by its id, its name, or @alias of the registered model."""
        if reference.startswith("@"):
            name, alias = self.config.registered_model, reference[1:]
            found = [
                self.client.get_run(str(self.client.get_model_version_by_alias(name, alias).run_id))
            ]
        elif re.fullmatch("[0-9a-f]{32}", run_id := reference.removeprefix("runs:/").strip("/")):
            found = [self.client.get_run(run_id)]
        else:
            found = [
                run for run in self.tagged("demur.format", "1") if run.info.run_name == reference
            ]
        found = [r for r in found if r.info.status == "FINISHED" and "demur.result" in r.data.tags]
        if len(found) != 1:
            raise InputError(
                f"{reference!r} is not a results folder, nor one finished demur run in "
                f"{redact(self.uri)}. Give a folder, a run id, a run name or @champion."
            )
        return found[0]

    def download(self, run: Run, folder: Path, *names: str) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            self.client.download_artifacts(run.info.run_id, name, str(folder))
        return folder


@contextmanager
def open_store(
    config: TrackingConfig, remedy: str = "", *, create: bool = False
) -> Iterator[Store]:
    """One process of a project at a time, since two that create a database at once break it."""
    uri = store_uri(config)
    if not create and uri.startswith(SQLITE) and not Path(uri.removeprefix(SQLITE)).is_file():
        raise InputError(
            f"There is no MLflow store at {uri}. Run `dvc repro` in the project first."
        )
    try:
        with FileLock(project_root() / ".demur/mlflow.lock"):
            mlflow.set_tracking_uri(uri)
            mlflow.set_registry_uri(uri)
            client = MlflowClient(uri, uri)
            if uri.startswith(SQLITE) and (
                known := client.get_experiment_by_name(config.experiment)
            ):
                follow_move(Path(uri.removeprefix(SQLITE)), known.artifact_location)
            yield Store(client, uri, config)
    except (MlflowException, SQLAlchemyError, OSError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        if "Max retries exceeded" in cause:
            cause = "it does not answer"
        raise InputError(redact(f"MLflow at {uri}: {cause:.400}. {remedy}")) from None
