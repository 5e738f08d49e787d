"""Safe access to a project's MLflow store."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import mlflow
import requests
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment, Run, ViewType
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.store.entities.paged_list import PagedList
from sqlalchemy.exc import SQLAlchemyError

from demur.errors import InputError
from demur.evaluation.findings import COMPARED_FILES, Findings
from demur.evaluation.pairing import Incomparable
from demur.secrets import redact
from demur.steps.config import TrackingConfig
from demur.steps.results import FORMAT_VERSION
from demur.tracking import connection
from demur.tracking.address import Address, is_database, project_root, sqlite_file
from demur.tracking.moving import mend_registry, mend_runs
from demur.tracking.view import experiment_tags

T = TypeVar("T")
HOLDS_RESULT = "tags.`demur.format` LIKE '%'"


def every_page(search: Callable[..., PagedList[T]]) -> list[T]:
    found = list(page := search(page_token=None))
    while page.token:
        found += (page := search(page_token=page.token))
    return found


def unless_absent(get: Callable[[], T]) -> T | None:
    try:
        return get()
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


@dataclass(frozen=True)
class Store:
    client: MlflowClient
    address: Address
    config: TrackingConfig

    @property
    def uri(self) -> str:
        return self.address.tracking

    @cached_property
    def experiments(self) -> list[Experiment]:
        """Deleted ones too."""
        return every_page(partial(self.client.search_experiments, ViewType.ALL))

    def experiment_id(self, name: str | None = None, tags: dict[str, str] | None = None) -> str:
        """Of the project's own, unless another is named. It is made or restored as needed."""
        name = name or self.config.experiment
        if found := self.client.get_experiment_by_name(name):
            if found.lifecycle_stage != "active":
                self.client.restore_experiment(found.experiment_id)
            return str(found.experiment_id)
        location = self.address.artifacts.as_uri() if self.address.artifacts else None
        try:
            return self.client.create_experiment(name, location, tags or experiment_tags())
        except MlflowException:
            if found := self.client.get_experiment_by_name(name):  # a teammate was quicker
                return str(found.experiment_id)
            raise

    def _search(self, condition: str, everywhere: bool) -> list[Run]:
        named = None if everywhere else self.client.get_experiment_by_name(self.config.experiment)
        ids = [each.experiment_id for each in (self.experiments if everywhere else [named]) if each]
        view = ViewType.ALL if everywhere else ViewType.ACTIVE_ONLY
        # A database takes only so many values in one query.
        parts = (ids[at : at + 500] for at in range(0, len(ids), 500))
        searches = (partial(self.client.search_runs, part, condition, view) for part in parts)
        return [run for search in searches for run in every_page(search)]

    def tagged(self, tag: str, value: str, *, everywhere: bool = False) -> list[Run]:
        """Runs by one of demur's hashes, newest first.

        `everywhere` adds other experiments and deleted runs.
        """
        return self._search(f"tags.`{tag}` = '{value}'", everywhere)

    def results(self) -> list[Run]:
        """The experiment's runs that hold a result, in any format."""
        return self._search(HOLDS_RESULT, everywhere=False)

    def latest_tags(self) -> dict[str, str]:
        """Of the newest of those runs, if there is one."""
        newest = self.client.search_runs([self.experiment_id()], HOLDS_RESULT, max_results=1)
        return newest[0].data.tags if newest else {}

    def finished(self, result_digest: str, code: str | None = None) -> Run | None:
        """The run of this result: the one that `code` logged, or else the newest."""
        runs = [
            r for r in self.tagged("demur.result", result_digest) if r.info.status == "FINISHED"
        ]
        return max(runs, key=lambda run: run.data.tags.get("demur.code") == code, default=None)

    def run_of(self, version: ModelVersion) -> Run | None:
        """None if it was purged, which a version outlives."""
        return unless_absent(partial(self.client.get_run, str(version.run_id)))

    def _referred_to(self, reference: str) -> list[Run | None]:
        if reference.startswith("@"):
            name, alias = self.config.registered_model, reference[1:]
            model = unless_absent(partial(self.client.get_registered_model, name))
            if not model or alias not in model.aliases:
                raise InputError(f"No version of {name!r} is {reference} yet. Run `demur promote`.")
            if run := self.run_of(self.client.get_model_version(name, model.aliases[alias])):
                return [run]
            raise InputError(
                f"{reference} is version {model.aliases[alias]} of {name!r}, whose run was purged "
                f"from {self.address}. Promote another run."
            )
        if re.fullmatch("[0-9a-f]{32}", run_id := reference.removeprefix("runs:/").strip("/")):
            return [unless_absent(partial(self.client.get_run, run_id))]
        return [run for run in self.results() if run.info.run_name == reference]

    def run(self, reference: str) -> Run:
        """A finished run by its id, its name, or @alias of the registered model."""
        runs = [
            run for run in self._referred_to(reference) if run and run.info.status == "FINISHED"
        ]
        if len(runs) != 1 or "demur.format" not in runs[0].data.tags:
            raise InputError(
                f"{reference!r} is not one finished demur run in {self.address}. "
                "Give a run id, a run name or @champion."
            )
        if int(stored := runs[0].data.tags["demur.format"]) > FORMAT_VERSION:
            raise InputError(f"The run {reference!r} has the newer format {stored}. Upgrade demur.")
        return runs[0]

    def download(self, run: Run, folder: Path, *names: str) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            self.client.download_artifacts(run.info.run_id, name, str(folder))
        return folder

    def findings(self, run: Run) -> Findings:
        held = {each.path for each in self.client.list_artifacts(run.info.run_id)}
        if not held.issuperset(COMPARED_FILES):
            raise Incomparable(
                f"The files of the run '{run.info.run_name}' are not at "
                f"{redact(run.info.artifact_uri)}, so it cannot be compared."
            )
        with TemporaryDirectory() as scratch:
            folder = self.download(run, Path(scratch), *COMPARED_FILES)
            return Findings.to_compare(folder, str(run.info.run_name))


@contextmanager
def _as_default(address: Address) -> Iterator[None]:
    """MLflow logs models to the store that environment variables name, so they are put back."""
    before = {name: os.environ.get(name) for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI")}
    mlflow.set_tracking_uri(address.tracking)
    mlflow.set_registry_uri(address.registry)
    try:
        yield
    finally:
        mlflow.set_tracking_uri("")
        mlflow.set_registry_uri("")
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({name: value} if value else {})


def _connect(address: Address, config: TrackingConfig) -> Store:
    for uri in {address.tracking, address.registry}:
        if is_database(uri) and not sqlite_file(uri):
            connection.try_database(uri)
    store = Store(MlflowClient(address.tracking, address.registry), address, config)
    if artifacts := address.artifacts:
        mend_runs(store.client, address.tracking, store.experiments, artifacts)
        if address.registry != address.tracking and is_database(address.registry):
            versions = every_page(store.client.search_model_versions)
            ours = (each for each in versions if each.name == config.registered_model)
            mend_registry(store.client, address.registry, ours, artifacts)
    return store


@contextmanager
def open_store(
    config: TrackingConfig, remedy: str = "", *, create: bool = False
) -> Iterator[Store]:
    """One process of a project at a time, since two that create a database at once break it."""
    try:
        address = Address.of(config)
    except (SQLAlchemyError, ValueError) as error:
        raise InputError(redact(f"The tracking URI cannot be read: {error}")) from None
    file = sqlite_file(address.tracking)
    if file and not create and not file.is_file():
        raise InputError(
            f"There is no MLflow store at {file}. Run `dvc repro` in the project first."
        )
    try:
        with ExitStack() as stack:
            with connection.announced("another demur, which has this project's store open"):
                stack.enter_context(FileLock(project_root() / ".demur/mlflow.lock"))
            if not file:
                stack.enter_context(connection.announced(f"MLflow at {address}"))
            stack.enter_context(connection.limited_waits())
            stack.enter_context(_as_default(address))
            yield _connect(address, config)
    except (MlflowException, SQLAlchemyError, requests.RequestException) as error:
        cause = address.redact(connection.cause(error))
        raise InputError(f"MLflow at {address}: {cause:.500}. {remedy}") from None
