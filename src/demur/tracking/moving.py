"""Keep a database store whole when the folder of its artifacts is moved or copied."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mlflow import MlflowClient
from mlflow.entities import Experiment, ViewType
from sqlalchemy import NullPool, String, column, create_engine, func, table, update

from demur.tracking.address import ARTIFACTS, Address, is_database, sqlite_file

# MLflow stores absolute artifact locations, and its client has no call that changes them.
LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def _moved_from(locations: Iterable[str], artifacts: Path) -> set[str]:
    """The folders that are gone, and whose content at these locations is now in `artifacts`.

    A database server is shared, so a folder elsewhere may well be another project's.
    """
    parts = (each.rpartition(f"/{ARTIFACTS}/") for each in locations if each.startswith("file:"))
    homes = {
        f"{old}/{ARTIFACTS}" for old, found, rest in parts if found and (artifacts / rest).exists()
    }
    return {home for home in homes if not Path(url2pathname(urlsplit(home).path)).exists()}


def _follow_move(uri: str, old: str, artifacts: Path) -> None:
    """Needed once after a move. It changes all the locations or none."""
    with create_engine(uri, poolclass=NullPool).begin() as connection:
        for name, field in LOCATIONS.items():
            rows = table(name, location := column(field, String))
            within = func.substr(location + "/", 1, len(old) + 1) == f"{old}/"
            moved = artifacts.as_uri() + func.substr(location, len(old) + 1, type_=String)
            connection.execute(update(rows).where(within).values({field: moved}))


def mend(client: MlflowClient, address: Address, experiments: list[Experiment], model: str) -> None:
    """A SQLite file owns the folder beside it, also in a copy."""
    if not ((artifacts := address.artifacts) and artifacts.is_dir()):
        return
    for old in {each.artifact_location for each in experiments} - {artifacts.as_uri()}:
        if old.startswith("file:") and old.endswith(f"/{ARTIFACTS}"):
            # The newest run decides, since a teammate's earlier copy of the folder lacks it.
            ids = [each.experiment_id for each in experiments if each.artifact_location == old]
            newest = client.search_runs(ids, "attributes.status = 'FINISHED'", ViewType.ALL, 1)
            locations = [run.info.artifact_uri for run in newest]
            if sqlite_file(address.tracking) or _moved_from(locations, artifacts):
                _follow_move(address.tracking, old, artifacts)
    if address.registry != address.tracking and is_database(address.registry):
        versions = (each for each in client.search_model_versions() if each.name == model)
        locations = [client.get_model_version_download_uri(model, v.version) for v in versions]
        for old in _moved_from(locations, artifacts):
            _follow_move(address.registry, old, artifacts)
