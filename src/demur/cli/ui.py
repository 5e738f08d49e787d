"""Open this project's runs in the MLflow UI, on 127.0.0.1."""

import os
import signal
import socket
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from tempfile import TemporaryFile

from demur.errors import InputError, require_extra
from demur.secrets import MASK, masked

EXAMPLE = "demur ui --port 5000"
KEEP_VIEW = "To keep its columns after a reload, click 'Override saved view' once."
HOST = "127.0.0.1"
LAST_LINES = 5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=5000, help="default: %(default)s")


def _require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise InputError(
            f"The port {port} cannot be used ({cause}). Choose another with --port."
        ) from None


def _answers(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port, 5)) as server:
        server.request("GET", "/health")
        return server.getresponse().status == 200
    return False


def _serve(port: int, link: str, environment: dict[str, str]) -> list[str] | None:
    """Until Ctrl+C, or else the last lines of a server that failed.

    The link is printed only once it leads somewhere. The server's own output is kept back, since
    it logs an error for each feature that the UI asks for and the store lacks.
    """
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--uvicorn-opts", "--log-level warning"]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server ends with demur
    with (
        TemporaryFile("w+", encoding="utf-8", errors="replace") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            while server.poll() is None and not _answers(port):
                time.sleep(0.2)
            if server.poll() is None:
                print(f"Open {link}\n{KEEP_VIEW} Ctrl+C stops the server.", flush=True)
            if server.wait():
                log.seek(0)
                return log.readlines()[-LAST_LINES:]
        except KeyboardInterrupt:
            server.terminate()
    return None


def run(arguments: Namespace) -> bool:
    require_extra("workflow", "mlflow")
    from demur.pipeline.stage import tracking_config
    from demur.tracking.store import open_store
    from demur.tracking.view import experiment_tags, runs_page

    port = arguments.port
    with open_store(tracking_config()) as store:
        address, experiment = store.address, store.experiment_id()
        earlier = any("verdict" not in run.data.tags for run in store.results())
        for name, value in experiment_tags(earlier).items():  # they may be out of date
            store.client.set_experiment_tag(experiment, name, value)
    if address.tracking.startswith("http"):
        server = masked(address.tracking).replace(f"{MASK}@", "")
        print(f"The runs are on your server: {runs_page(server, experiment)}")
        return True
    _require_free(port)
    print("Starting the MLflow UI...", flush=True)
    # Background jobs serve MLflow's tracing features, and its warnings are for its authors.
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PYTHONWARNINGS": "ignore"}
    # On the command line, a password would show in the list of processes.
    stores = {
        "MLFLOW_BACKEND_STORE_URI": address.tracking,
        "MLFLOW_REGISTRY_STORE_URI": address.registry,
    }
    link = runs_page(f"http://{HOST}:{port}", experiment)
    if (last := _serve(port, link, quiet | os.environ | stores)) is not None:
        raise InputError(f"The MLflow server stopped.\n{address.redact(''.join(last))}".strip())
    return True
