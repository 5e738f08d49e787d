"""Keep a database store whole when the folder of its artifacts is moved or copied."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mlflow import MlflowClient
from mlflow.entities import Experiment, ViewType
from mlflow.entities.model_registry import ModelVersion
from sqlalchemy import NullPool, String, column, create_engine, func, table, update

from demur.tracking.address import ARTIFACTS, sqlite_file

# MLflow stores absolute artifact locations, and its client has no call that changes them.
LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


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
    return {home for home in homes if not Path(url2pathname(urlsplit(home).path)).exists()}


def _newest_location(client: MlflowClient, experiments: list[Experiment], home: str) -> list[str]:
    """Of the runs under `home`. A teammate's earlier copy of the folder lacks this one."""
    ids = [each.experiment_id for each in experiments if each.artifact_location == home]
    runs = client.search_runs(ids, "attributes.status = 'FINISHED'", ViewType.ALL, max_results=1)
    return [run.info.artifact_uri for run in runs]


def _follow_move(uri: str, old: str, artifacts: Path) -> None:
    """Needed once after a move. It changes all the locations or none."""
    with create_engine(uri, poolclass=NullPool).begin() as connection:
        for name, field in LOCATIONS.items():
            rows = table(name, location := column(field, String))
            within = func.substr(location + "/", 1, len(old) + 1) == f"{old}/"
            moved = artifacts.as_uri() + func.substr(location, len(old) + 1, type_=String)
            connection.execute(update(rows).where(within).values({field: moved}))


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
