"""How long demur waits for a store, and how it says why it gave up."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer
from typing import Any, Self

import requests
from mlflow.utils import request_utils
from sqlalchemy import NullPool, create_engine
from urllib3 import BaseHTTPResponse, Retry, exceptions

from demur.errors import InputError

QUIET_SECONDS = 5
BUSY = (408, 429, 502, 503, 504)
PAUSES = (1, 2, 4, 8, 12, 12)  # seconds, before each new try of a busy server


class _Patience(Retry):
    """A busy server is asked again for most of a minute. A hung one would only hang again."""

    def increment(self, *arguments: Any, error: Exception | None = None, **named: Any) -> Self:
        hung = type(error) in (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError)
        policy = self.new(total=0) if hung or isinstance(error, exceptions.SSLError) else self
        return Retry.increment(policy, *arguments, error=error, **named)  # type: ignore[misc]

    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        pause: float = PAUSES[len(self.history) - 1]
        if response is not None:
            pause = max(pause, min(self.get_retry_after(response) or 0, 8))
            print(f"MLflow is busy ({response.status}). Waiting {pause:g} s.", file=sys.stderr)
        time.sleep(pause)


def set_retries() -> None:
    """MLflow has one count for all retries, which is too many for a hang or too few for a 429."""
    if "MLFLOW_HTTP_REQUEST_MAX_RETRIES" not in os.environ:
        own = {"total": len(PAUSES), "status": None, "connect": 2, "read": 2}
        vars(request_utils)["Retry"] = lambda **theirs: _Patience(
            **theirs | own | {"status_forcelist": BUSY, "raise_on_status": True}
        )
        request_utils._cached_get_request_session.cache_clear()  # earlier ones keep MLflow's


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
    timer = Timer(QUIET_SECONDS, lambda: print(f"Waiting for {what}...", file=sys.stderr))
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
    for kind, words in (
        (
            requests.exceptions.SSLError,
            f"the TLS connection failed ({first}). Check that the server speaks https, and name a "
            "private authority's certificate in MLFLOW_TRACKING_SERVER_CERT_PATH",
        ),
        (requests.exceptions.RetryError, f"the server stayed busy ({first})"),
        (
            TimeoutError,
            f"the server did not answer within {os.environ['MLFLOW_HTTP_REQUEST_TIMEOUT']} "
            "seconds (MLFLOW_HTTP_REQUEST_TIMEOUT)",
        ),
        (requests.ConnectionError, f"the server cannot be reached ({first})"),
    ):
        if any(isinstance(each, kind) for each in chain):
            return words
    return " ".join(str(error).split()).rstrip(".")
