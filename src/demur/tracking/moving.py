"""Keep a database store whole when the folder of its artifacts is moved or copied."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Experiment, ViewType
from mlflow.entities.model_registry import ModelVersion
from mlflow.store.model_registry.dbmodels.models import SqlModelVersion
from mlflow.store.tracking.dbmodels.models import SqlExperiment, SqlLoggedModel, SqlRun
from mlflow.utils.file_utils import local_file_uri_to_path
from sqlalchemy import NullPool, create_engine, func, update

from demur.tracking.address import ARTIFACTS, sqlite_file

# MLflow stores absolute artifact locations, and its client has no call that changes them.
LOCATIONS: tuple[Any, ...] = (
    SqlExperiment.artifact_location,
    SqlRun.artifact_uri,
    SqlLoggedModel.artifact_location,
    SqlModelVersion.storage_location,
)


def _left_behind(experiments: Iterable[Experiment], artifacts: Path) -> set[str]:
    """The experiments' locations that name another place for a folder like `artifacts`."""
    recorded = (each.artifact_location for each in experiments)
    ours = {
        each for each in recorded if each.startswith("file:") and each.endswith(f"/{ARTIFACTS}")
    }
    return ours - {artifacts.as_uri()} if artifacts.is_dir() else set()


def _moved_from(locations: Iterable[str], artifacts: Path) -> set[str]:
    """The folders that are gone, and whose content at these locations is now in `artifacts`.

    A database server is shared, so a folder elsewhere may well be another project's.
    """
    parts = (each.rpartition(f"/{ARTIFACTS}/") for each in locations if each.startswith("file:"))
    homes = {
        f"{old}/{ARTIFACTS}" for old, found, rest in parts if found and (artifacts / rest).exists()
    }
    return {home for home in homes if not Path(local_file_uri_to_path(home)).exists()}


def _newest_location(client: MlflowClient, experiments: list[Experiment], home: str) -> list[str]:
    """Of the runs under `home`. A teammate's earlier copy of the folder lacks this one."""
    ids = [each.experiment_id for each in experiments if each.artifact_location == home]
    runs = client.search_runs(ids, "attributes.status = 'FINISHED'", ViewType.ALL, max_results=1)
    return [run.info.artifact_uri for run in runs]


def _follow_move(uri: str, old: str, artifacts: Path) -> None:
    """Needed once after a move. It changes all the locations or none."""
    with create_engine(uri, poolclass=NullPool).begin() as connection:
        for column in LOCATIONS:
            within = func.substr(column + "/", 1, len(old) + 1) == f"{old}/"
            moved = func.substr(column, len(old) + 1, type_=column.type)
            connection.execute(
                update(column.class_).where(within).values({column: artifacts.as_uri() + moved})
            )


def mend_runs(
    client: MlflowClient, uri: str, experiments: list[Experiment], artifacts: Path
) -> None:
    """A SQLite file owns the folder beside it, also in a copy."""
    for old in _left_behind(experiments, artifacts):
        if sqlite_file(uri) or _moved_from(_newest_location(client, experiments, old), artifacts):
            _follow_move(uri, old, artifacts)


def mend_registry(
    client: MlflowClient, uri: str, versions: Iterable[ModelVersion], artifacts: Path
) -> None:
    """For a registry in a database of its own."""
    locations = (client.get_model_version_download_uri(v.name, v.version) for v in versions)
    for old in _moved_from(locations, artifacts):
        _follow_move(uri, old, artifacts)
