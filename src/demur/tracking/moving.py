"""Keep a SQLite store whole when its folder is moved or copied."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mlflow.store.model_registry.dbmodels.models import SqlModelVersion
from mlflow.store.tracking.dbmodels.models import SqlExperiment, SqlLoggedModel, SqlRun
from sqlalchemy import NullPool, create_engine, func, update

from demur.tracking.address import ARTIFACTS

# MLflow stores absolute artifact locations, and its client has no call that changes them.
LOCATIONS: tuple[Any, ...] = (
    SqlExperiment.artifact_location,
    SqlRun.artifact_uri,
    SqlLoggedModel.artifact_location,
    SqlModelVersion.storage_location,
)


def left_behind(recorded: Iterable[str], artifacts: Path) -> set[str]:
    """The experiments' locations that name another place for the folder beside the database."""
    ours = {
        each for each in recorded if each.startswith("file:") and each.endswith(f"/{ARTIFACTS}")
    }
    return ours - {artifacts.as_uri()} if artifacts.is_dir() else set()


def follow_move(uri: str, old: str, artifacts: Path) -> None:
    """Needed once after a move. It changes all the locations or none."""
    with create_engine(uri, poolclass=NullPool).begin() as connection:
        for column in LOCATIONS:
            within = func.substr(column + "/", 1, len(old) + 1) == f"{old}/"
            moved = func.substr(column, len(old) + 1, type_=column.type)
            connection.execute(
                update(column.class_).where(within).values({column: artifacts.as_uri() + moved})
            )
