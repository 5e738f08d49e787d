"""Safe access to a project's MLflow store."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.entities import Experiment, Run, ViewType
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList

from demur.errors import InputError
from demur.evaluation.findings import COMPARED_FILES, Findings
from demur.evaluation.pairing import Incomparable
from demur.secrets import redact
from demur.serving.bundle import Bundle
from demur.source import code_digest
from demur.steps.config import TrackingConfig
from demur.steps.results import FORMAT_VERSION
from demur.tracking import connection
from demur.tracking.address import Address, is_database, project_root, sqlite_file
from demur.tracking.database import require_same_mlflow
from demur.tracking.moving import mend
from demur.tracking.view import experiment_tags

T = TypeVar("T")
HOLDS_RESULT = "tags.`demur.format` LIKE '%'"
QUIET_SECONDS = 5
NOT_SHARED = (
    "Neither git nor DVC carries a store, so a teammate's runs and champion need a shared one: set "
    "MLFLOW_TRACKING_URI to the team's MLflow server, where they are logged and promoted."
)


def every_page(search: Callable[..., PagedList[T]]) -> list[T]:
    found = list(page := search(page_token=None))
    while page.token:
        found += (page := search(page_token=page.token))
    return found


def unless_absent(get: Callable[..., T], *key: str) -> T | None:
    try:
        return get(*key)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def _goes_by(run: Run, reference: str) -> bool:
    """Its name, the hash that ends its name, or the start of its id."""
    name = str(run.info.run_name)
    if re.fullmatch("[0-9a-f]{6,}", reference):
        return name.endswith(reference) or run.info.run_id.startswith(reference)
    return name == reference


@dataclass(frozen=True)
class Store:
    client: MlflowClient
    address: Address
    config: TrackingConfig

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

    def _search(self, condition: str, everywhere: bool = False) -> list[Run]:
        named = None if everywhere else self.client.get_experiment_by_name(self.config.experiment)
        ids = [each.experiment_id for each in (self.experiments if everywhere else [named]) if each]
        view = ViewType.ALL if everywhere else ViewType.ACTIVE_ONLY
        # A database takes only so many values in one query.
        parts = (ids[at : at + 500] for at in range(0, len(ids), 500))
        searches = (partial(self.client.search_runs, part, condition, view) for part in parts)
        return [run for search in searches for run in every_page(search)]

    def tagged(self, tag: str, value: str, *, everywhere: bool = False) -> list[Run]:
        """Newest first. `everywhere` adds other experiments and deleted runs."""
        return self._search(f"tags.`{tag}` = '{value}'", everywhere)

    def results(self) -> list[Run]:
        return self._search(HOLDS_RESULT)

    def latest_tags(self) -> dict[str, str]:
        """Of the newest run that holds a result, if there is one."""
        newest = self.client.search_runs([self.experiment_id()], HOLDS_RESULT, max_results=1)
        return newest[0].data.tags if newest else {}

    def finished(self, result: str, *, any_code: bool = True) -> Run | None:
        """The run of this result that this code finished first, or else the newest of any code.

        Teammates who log one result at once agree on it, so that only the others give way.
        """
        runs = [r for r in self.tagged("demur.result", result) if r.info.status == "FINISHED"]
        own = [run for run in runs if run.data.tags.get("demur.code") == code_digest()]
        other = runs[0] if runs and any_code else None
        return min(own, key=lambda run: (run.info.end_time or 0, run.info.run_id), default=other)

    def version(self, number: str) -> ModelVersion | None:
        """Of the registered model. None if it was deleted."""
        return unless_absent(self.client.get_model_version, self.config.registered_model, number)

    def aliased(self, alias: str) -> ModelVersion | None:
        model = unless_absent(self.client.get_registered_model, self.config.registered_model)
        return self.version(model.aliases[alias]) if model and alias in model.aliases else None

    def no_version(self, alias: str) -> InputError:
        return InputError(
            f"No version of {self.config.registered_model!r} is @{alias}: none was promoted yet, "
            "or it was deleted. Run `demur promote`, or `demur promote RUN` for an earlier run."
            + f" {NOT_SHARED}"
            * bool(sqlite_file(self.address.registry))
        )

    def run_of(self, version: ModelVersion) -> Run | None:
        """None if it was purged, which a version outlives. A deleted run serves until then."""
        run = unless_absent(self.client.get_run, str(version.run_id))
        if run and (deleted := self.deletion(run)):
            warning = f"Warning: version {version.version} stops working if its run is purged."
            print(warning, deleted, file=sys.stderr)
        return run

    def deletion(self, run: Run) -> str | None:
        """That the run was deleted, if it was, and how to undo that."""
        if run.info.lifecycle_stage == "active":
            return None
        command = f"runs restore --run-id {run.info.run_id}"
        if self.client.get_experiment(run.info.experiment_id).lifecycle_stage != "active":
            command = f"experiments restore --experiment-id {run.info.experiment_id}"
        return (
            f"The run '{run.info.run_name}' was deleted. To restore it, set MLFLOW_TRACKING_URI "
            f"to this store and run: mlflow {command}"
        )

    def named_version(self, reference: str) -> ModelVersion | None:
        """For @alias, models:/NAME@alias or models:/NAME/number. None for any other reference."""
        named = re.fullmatch(r"(?:models:/(.+))?@(.*)|models:/(.+)/(\d+)", reference)
        if not named:
            return None
        ours = self.config.registered_model
        if (name := named[1] or named[3] or ours) != ours:
            raise InputError(f"This project's registered model is {ours!r}, not {name!r}.")
        if version := self.version(named[4]) if named[4] else self.aliased(named[2]):
            return version
        if named[4]:
            raise InputError(f"{ours!r} has no version {named[4]}.")
        raise self.no_version(named[2])

    def _referred_to(self, reference: str) -> list[Run | None]:
        if version := self.named_version(reference):
            if run := self.run_of(version):
                return [run]
            raise InputError(
                f"{reference} is version {version.version}, whose run was purged from "
                f"{self.address}. Go back with `demur promote --rollback`, or log a result with "
                "`dvc repro -sf track` and run `demur promote --allow-unclear`."
            )
        if re.fullmatch("[0-9a-f]{32}", run_id := reference.removeprefix("runs:/").strip("/")):
            return [unless_absent(self.client.get_run, run_id)]
        return [run for run in self.results() if _goes_by(run, reference)]

    def run(self, reference: str) -> Run:
        """A finished run by its id, its name or hash, or @alias of the registered model."""
        runs = [
            run for run in self._referred_to(reference) if run and run.info.status == "FINISHED"
        ]
        if len(runs) > 1:
            ids = ", ".join(run.info.run_id for run in runs)
            raise InputError(f"{reference!r} fits {len(runs)} runs. Give one of their ids: {ids}.")
        if not runs or "demur.format" not in runs[0].data.tags:
            raise InputError(
                f"{reference!r} is not one finished demur run in {self.address}. "
                "Give a run id, a run name, the hash that ends it, or @champion."
            )
        if int(stored := runs[0].data.tags["demur.format"]) > FORMAT_VERSION:
            raise InputError(f"The run {reference!r} has the newer format {stored}. Upgrade demur.")
        return runs[0]

    @contextmanager
    def downloaded(self, run: Run, *names: str) -> Iterator[Path]:
        # Listed first, since a download hides why it failed.
        if {*names} - {each.path for each in self.client.list_artifacts(run.info.run_id)}:
            raise Incomparable(
                f"The files of the run '{run.info.run_name}' are not at "
                f"{redact(run.info.artifact_uri)}. Put them back from a backup, or delete the "
                "run and log its result again with `dvc repro -sf track`."
            )
        with TemporaryDirectory() as scratch:
            for name in names:
                self.client.download_artifacts(run.info.run_id, name, scratch)
            yield Path(scratch)

    def bundle(self, run: Run) -> Bundle:
        with self.downloaded(run, "bundle.json") as folder:
            return Bundle.load(folder / "bundle.json")

    def findings(self, run: Run) -> Findings:
        with self.downloaded(run, *COMPARED_FILES) as folder:
            return Findings.to_compare(folder, str(run.info.run_name))


def _take_turn() -> AbstractContextManager[object]:
    """One process of a project at a time, since two that create a database at once break it."""
    lock = FileLock(project_root() / ".demur/mlflow.lock")
    try:
        return lock.acquire(QUIET_SECONDS)
    except Timeout:
        print("Waiting for another demur, which has this project's store open...", file=sys.stderr)
        return lock.acquire()


def _connect(address: Address, config: TrackingConfig) -> Store:
    if not sqlite_file(address.tracking):
        print(f"Connecting to MLflow at {address}...", file=sys.stderr)
    for uri in filter(is_database, dict.fromkeys((address.tracking, address.registry))):
        require_same_mlflow(uri)
    store = Store(MlflowClient(address.tracking, address.registry), address, config)
    mend(store.client, address, store.experiments, config.registered_model)
    return store


@contextmanager
def open_store(
    config: TrackingConfig, remedy: str = "", *, create: bool = False
) -> Iterator[Store]:
    """`remedy` ends the message if the store fails."""
    address = Address.of(config)
    file = sqlite_file(address.tracking)
    if file and not create and not file.is_file():
        raise InputError(
            f"There is no MLflow store at {file}. {NOT_SHARED} Or start a store of your own in the "
            "project, with `dvc repro` and `demur promote`."
        )
    with _take_turn(), connection.settings(address):
        try:
            yield _connect(address, config)
        except Exception as error:
            if not (cause := connection.cause(error)):
                raise
            said = f"MLflow at {address}: {address.redact(cause):.500}\n{remedy}"
            raise InputError(said.strip()) from None
