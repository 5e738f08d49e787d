"""Where a project's MLflow store, its registry and its artifacts are."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from demur.errors import InputError
from demur.secrets import MASK, escaped, masked, redact
from demur.steps.config import TrackingConfig

ARTIFACTS = "mlartifacts"
SQLITE = "sqlite:///"
DATABASES = ("sqlite", "postgresql", "mysql", "mssql")


def project_root() -> Path:
    """The real checkout, also when a queued experiment runs in a copy of it."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def is_database(uri: str) -> bool:
    return uri.startswith(DATABASES)


def sqlite_file(uri: str) -> Path | None:
    return Path(make_url(uri).database or "") if uri.startswith(SQLITE) else None


def _anchored(uri: str) -> str:
    usable = uri if uri.startswith(SQLITE) else escaped(uri)
    try:
        url = make_url(usable) if is_database(uri) else None
    except (ArgumentError, ValueError):  # whose words may quote a part of the password
        raise InputError(
            f"The tracking URI cannot be read: {masked(uri)}. Write it as "
            "postgresql://USER:PASSWORD@HOST:PORT/DATABASE or as sqlite:///PATH."
        ) from None
    if url and (file := sqlite_file(uri)):
        return url.set(database=(project_root() / file).as_posix()).render_as_string()
    return usable


@dataclass(frozen=True, repr=False)
class Address:
    """The URIs may hold passwords. As text, an address holds none."""

    tracking: str
    registry: str

    @classmethod
    def of(cls, config: TrackingConfig) -> "Address":
        uri = config.uri
        if uri and MASK in uri:
            from demur.steps.configure import from_params

            uri = from_params(Path("conf"), Path("params.yaml")).tracking.uri
        tracking = uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}mlflow.db"
        return cls(
            _anchored(tracking), _anchored(os.environ.get("MLFLOW_REGISTRY_URI") or tracking)
        )

    def __repr__(self) -> str:
        shown = (unquote(masked(uri)) for uri in dict.fromkeys((self.tracking, self.registry)))
        return ", with its registry at ".join(shown)

    def redact(self, complaint: str) -> str:
        """For the store's own errors, which can quote a password or a malformed token."""
        if token := os.environ.get("MLFLOW_TRACKING_TOKEN", "").strip():
            complaint = complaint.replace(token, MASK)
        return redact(complaint, self.tracking, self.registry)

    @property
    def artifacts(self) -> Path | None:
        """A server keeps its own. For a database MLflow would use the working directory."""
        if file := sqlite_file(self.tracking):
            return file.parent / ARTIFACTS
        return project_root() / ARTIFACTS if is_database(self.tracking) else None
