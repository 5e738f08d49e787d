"""Keep a SQLite store whole when its folder is moved or copied."""

import sqlite3
from contextlib import closing
from pathlib import Path

ARTIFACTS = "mlartifacts"
# MLflow stores absolute artifact locations, and has no call that changes them.
LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def follow_move(database: Path, recorded: str) -> None:
    """Point the store at the artifacts beside it, if they were `recorded` at another place."""
    beside = database.parent / ARTIFACTS
    if not (recorded.startswith("file:") and recorded.endswith(f"/{ARTIFACTS}")):
        return
    if recorded == beside.as_uri() or not beside.is_dir():
        return
    with closing(sqlite3.connect(database)) as connection, connection:
        for table, column in LOCATIONS.items():
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                {"old": recorded, "new": beside.as_uri()},
            )
