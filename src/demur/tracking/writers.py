"""Several projects can log the same result to one store at once, and no lock spans them."""

import socket
import time

from mlflow.entities import Run

from demur.files import digest
from demur.tracking.address import project_root
from demur.tracking.store import Store

WRITER = "demur.writer"
LONGEST_UPLOAD = 24 * 3600  # seconds


def this_writer() -> str:
    return digest([socket.gethostname(), str(project_root())])[:16]


def _may_be_under_way(run: Run) -> bool:
    """Never one of this project, whose lock is held."""
    recent = run.info.start_time / 1000 > time.time() - LONGEST_UPLOAD
    return run.info.status == "RUNNING" and recent and run.data.tags.get(WRITER) != this_writer()


def clear_abandoned(store: Store, result: str) -> None:
    for run in store.tagged("demur.result", result):
        if run.info.status != "FINISHED" and not _may_be_under_way(run):
            store.client.delete_run(run.info.run_id)
