"""MLflow's settings while a store is open, and the words for why a store failed."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import mlflow
import requests
from mlflow.exceptions import MlflowException
from sqlalchemy import Connection, Engine, event
from sqlalchemy.exc import SQLAlchemyError

from demur.tracking.address import Address

STORE_ERRORS = (MlflowException, SQLAlchemyError, requests.RequestException)
QUERY_CANCELLED = "57014"  # PostgreSQL's code
TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
# The user's own values win. MLflow's defaults would wait 20 minutes for a silent server.
DEFAULTS = {
    TIMEOUT: "20",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "PGCONNECT_TIMEOUT": "20",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
# The packages that MLflow needs for files in the cloud, by the module that it imports.
FILE_DRIVERS = {
    "boto3": "boto3",
    "botocore": "boto3",
    "google": "google-cloud-storage",
    "azure": "azure-identity azure-storage-blob azure-storage-file-datalake",
    "paramiko": '"paramiko<4" pysftp',
    "pysftp": '"paramiko<4" pysftp',
}


def _limit_statements(connection: Connection) -> None:
    """In each transaction, since a pooler such as PgBouncer refuses it as an option of the URI."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(
            f"SET LOCAL statement_timeout = {1000 * int(os.environ[TIMEOUT])}"
        )


@contextmanager
def settings(address: Address) -> Iterator[None]:
    """Those that MLflow's client takes no argument for."""
    with ExitStack() as undo:
        undo.callback(os.environ.update, dict(os.environ))
        undo.callback(os.environ.clear)
        os.environ.update(DEFAULTS | os.environ, MLFLOW_ENABLE_ASYNC_LOGGING="false")
        if mlflow.get_active_model_id():  # the caller's, which would get demur's metrics
            mlflow.clear_active_model()
        mlflow.set_tracking_uri(address.tracking)  # a registry looks a new version's model up there
        undo.callback(mlflow.set_tracking_uri, None)  # type: ignore[arg-type]
        event.listen(Engine, "begin", _limit_statements)
        undo.callback(event.remove, Engine, "begin", _limit_statements)
        yield


def cause(error: BaseException) -> str | None:
    """None unless the store failed. MLflow wraps all failures alike, so their chain is read."""
    chain = [error]
    while inner := chain[-1].__cause__ or chain[-1].__context__:
        chain.append(inner)
    ends = chain[-1], getattr(error, "orig", error)  # SQLAlchemy wraps its driver's words
    first, last = (" ".join(str(each).split()).rstrip(".") for each in ends)
    if isinstance(error, ImportError):
        packages = FILE_DRIVERS.get(str(error.name).partition(".")[0])
        return packages and f"its files need a driver. Install it with: pip install {packages}"
    if type(error).__module__.partition(".")[0] in FILE_DRIVERS:
        return f"its files cannot be reached ({last})."
    if not isinstance(error, STORE_ERRORS):
        return None
    silent = f"did not answer within {os.environ[TIMEOUT]} seconds ({TIMEOUT})"
    if getattr(chain[-1], "sqlstate", None) == QUERY_CANCELLED:
        return f"the database {silent}. Another program may hold a lock on it."
    if isinstance(error, MlflowException) and error.get_http_status_code() == 429:
        return "the server stayed busy (status 429)."
    for kind, words in (
        (
            requests.exceptions.SSLError,
            f"the TLS connection failed ({first}). Check that the server speaks https, and name a "
            "private authority's certificate in MLFLOW_TRACKING_SERVER_CERT_PATH",
        ),
        (TimeoutError, f"the server {silent}"),
        (requests.ConnectionError, f"the server cannot be reached ({first})"),
    ):
        if any(isinstance(each, kind) for each in chain):
            return f"{words}."
    return f"{last}."
