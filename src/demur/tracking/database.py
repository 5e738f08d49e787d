"""A look at a database before MLflow opens it, which would migrate it without asking."""

from importlib.resources import files

import mlflow
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, NullPool, create_engine, inspect

from demur.errors import InputError, to_install
from demur.secrets import MASK, masked
from demur.tracking.address import sqlite_file

# A database records only the revision of its tables, and not the MLflow that made them.
RELEASES = {"f4a9b2c7d1e6": "3.18", "a8f7c2d654e9": "3.19"}


def _holds_data(database: Connection) -> bool:
    tables = {"experiments", "registered_models"}.intersection(inspect(database).get_table_names())
    return any(database.exec_driver_sql(f"SELECT 1 FROM {name} LIMIT 1").first() for name in tables)


def _stored_revision(uri: str) -> str | None:
    """None for a new database, or one whose making was cut off. MLflow may finish that."""
    if (file := sqlite_file(uri)) and not file.is_file():
        return None
    try:
        engine = create_engine(uri, poolclass=NullPool)
    except ImportError as error:
        how = to_install("postgres") if error.name == "psycopg" else f"pip install {error.name}"
        raise InputError(f"The database needs the driver {error.name}. Get it with {how}") from None
    with engine.connect() as database:  # one try: MLflow would go on for two minutes in silence
        revision = MigrationContext.configure(database).get_current_revision()
        return revision if revision in RELEASES or _holds_data(database) else None


def require_same_mlflow(uri: str) -> None:
    """Once a database is migrated, every teammate with the older MLflow is locked out."""
    migrations = ScriptDirectory(str(files("mlflow.store.db_migrations")))
    if (revision := _stored_revision(uri)) in (None, migrations.get_current_head()):
        return
    older = any(each.revision == revision for each in migrations.walk_revisions())
    release, here = RELEASES.get(str(revision)), f"MLflow {mlflow.__version__}"
    unknown = f"{'an older' if older else 'a newer'} MLflow (revision {revision})"
    said = [
        f"The store {masked(uri)} has the format of {f'MLflow {release}' if release else unknown}, "
        f"and {here} is installed here. The store was not changed."
    ]
    if release:
        said.append(f'To use it as it is, run: pip install "mlflow=={release}.*"')
    elif not older:
        said.append("To use it as it is, run: pip install --upgrade mlflow")
    if older:
        login = f" (with its login in place of {MASK})" if MASK in masked(uri) else ""
        said.append(
            f"To migrate it, which locks out anyone with an MLflow older than yours, back it up "
            f'and then run{login}: mlflow db upgrade "{masked(uri)}"'
        )
    raise InputError("\n".join(said))
