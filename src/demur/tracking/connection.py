"""How long demur waits for a store, and how it says why it gave up."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self
from unittest.mock import patch
from urllib.parse import urlsplit

import requests
from mlflow.utils import request_utils, rest_utils
from sqlalchemy import Connection, Engine, NullPool, create_engine, event
from urllib3 import BaseHTTPResponse, Retry, exceptions

from demur.errors import InputError

QUIET_SECONDS = 5
QUERY_CANCELLED = "57014"  # PostgreSQL's code
BUSY = (408, 429, 502, 503, 504)
PAUSES = (1, 2, 4, 8, 12, 12)  # seconds, before each new try of a busy server
MOST_SECONDS = 50  # for one request with all its tries
_clock = threading.local()  # when this thread's request began, and when its latest try did


def _timeout() -> int:
    return int(os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"])


class _Patience(Retry):
    """A busy server is asked again for most of a minute. A hung one would only hang again."""

    def _pause(self, earlier_pauses: int, response: BaseHTTPResponse | None) -> float:
        asked = (self.get_retry_after(response) or 0) if response is not None else 0
        return max(PAUSES[min(earlier_pauses, len(PAUSES) - 1)], min(asked, 8))

    def increment(self, *arguments: Any, error: Exception | None = None, **named: Any) -> Self:
        hung = type(error) in (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError)
        now, pause = time.monotonic(), self._pause(len(self.history), named.get("response"))
        late = now + pause + (now - _clock.tried) > _clock.began + MOST_SECONDS
        hopeless = hung or late or isinstance(error, exceptions.SSLError)
        policy = self.new(total=0) if hopeless else self
        return Retry.increment(policy, *arguments, error=error, **named)  # type: ignore[misc]

    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        pause = self._pause(len(self.history) - 1, response)
        if response is not None:
            print(f"MLflow is busy ({response.status}). Waiting {pause:g} s.", file=sys.stderr)
        time.sleep(pause)
        _clock.tried = time.monotonic()


def _retry(**theirs: Any) -> Retry:
    """MLflow has one count for all retries, which is too many for a hang or too few for a 429."""
    if "MLFLOW_HTTP_REQUEST_MAX_RETRIES" in os.environ:
        return Retry(**theirs)
    theirs.update(total=len(PAUSES), status=None, connect=2, read=2)
    theirs.update(status_forcelist=BUSY, raise_on_status=True)
    return _Patience(**theirs)


def _limit_statements(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{_timeout()}s'")


@contextmanager
def limited_waits() -> Iterator[None]:
    """A server that was given up is not asked again, as MLflow would to clean up after that."""
    send: Callable[..., requests.Response] = request_utils._get_http_response_with_retries
    failures: dict[str, Exception] = {}

    def ask(method: str, url: str, *arguments: Any, **named: Any) -> requests.Response:
        if (server := urlsplit(url).netloc) in failures:
            raise requests.RequestException from failures[server]
        _clock.began = _clock.tried = time.monotonic()
        try:
            return send(method, url, *arguments, **named)
        except requests.RequestException as error:
            failures[server] = error
            raise

    with ExitStack() as stack:
        stack.enter_context(patch.object(request_utils, "Retry", _retry))
        for module in (request_utils, rest_utils):
            stack.enter_context(patch.object(module, "_get_http_response_with_retries", ask))
        forget_sessions = request_utils._cached_get_request_session.cache_clear  # with their Retry
        forget_sessions()
        stack.callback(forget_sessions)
        event.listen(Engine, "begin", _limit_statements)
        stack.callback(event.remove, Engine, "begin", _limit_statements)
        yield


def try_database(uri: str) -> None:
    """Connect once, since MLflow would go on trying for two minutes in silence."""
    try:
        create_engine(uri, poolclass=NullPool).connect().close()
    except ImportError as error:
        remedy = f"Install it with: pip install {error.name}"
        if error.name == "psycopg":
            remedy = "From a demur checkout, run: pip install '.[postgres]'"
        raise InputError(f"The tracking database needs the driver {error.name}. {remedy}") from None


@contextmanager
def announced(what: object) -> Iterator[None]:
    """Say what is being waited for, once that takes long."""
    timer = threading.Timer(QUIET_SECONDS, print, [f"Waiting for {what}..."], {"file": sys.stderr})
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def cause(error: BaseException) -> str:
    """MLflow wraps every failed request in the same words, so the cause is read from its chain."""
    chain = [error]
    while inner := chain[-1].__cause__ or chain[-1].__context__:
        chain.append(inner)
    first = " ".join(str(chain[-1]).split()).rstrip(".")
    silent = f"did not answer within {_timeout()} seconds (MLFLOW_HTTP_REQUEST_TIMEOUT)"
    if getattr(chain[-1], "sqlstate", None) == QUERY_CANCELLED:
        return f"the database {silent}. Another program may hold a lock on it"
    for kind, words in (
        (
            requests.exceptions.SSLError,
            f"the TLS connection failed ({first}). Check that the server speaks https, and name a "
            "private authority's certificate in MLFLOW_TRACKING_SERVER_CERT_PATH",
        ),
        (requests.exceptions.RetryError, f"the server stayed busy ({first})"),
        (TimeoutError, f"the server {silent}"),
        (requests.ConnectionError, f"the server cannot be reached ({first})"),
    ):
        if any(isinstance(each, kind) for each in chain):
            return words
    return " ".join(str(error).split()).rstrip(".")
