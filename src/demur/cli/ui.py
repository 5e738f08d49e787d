"""Open this project's runs in the MLflow UI, on 127.0.0.1."""

import os
import socket
import time
from argparse import ArgumentParser, Namespace
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from threading import Thread

from demur.errors import InputError, require_extra
from demur.secrets import MASK, masked

EXAMPLE = "demur ui --port 5000"
KEEP_VIEW = "To keep its columns after a reload, click 'Override saved view' once."
HOST = "127.0.0.1"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=5000, help="default: %(default)s")


def _require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno or 0) if isinstance(error, OSError) else error
        raise InputError(
            f"The port {port} cannot be used ({cause}). Choose another with --port."
        ) from None


def _announce(port: int, link: str) -> None:
    """Print the link only once it leads somewhere."""
    while True:
        with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port)) as server:
            server.request("GET", "/health")
            if server.getresponse().status == 200:
                print(f"Open {link}\n{KEEP_VIEW} Ctrl+C stops the server.", flush=True)
                return
        time.sleep(0.2)


def run(arguments: Namespace) -> bool:
    require_extra("workflow", "mlflow")
    from demur.pipeline.stage import tracking_config
    from demur.tracking.store import open_store
    from demur.tracking.view import experiment_tags, runs_page

    port = arguments.port
    with open_store(tracking_config()) as store:
        address, experiment = store.address, store.experiment_id()
        for name, value in experiment_tags().items():  # an earlier demur saved other columns
            store.client.set_experiment_tag(experiment, name, value)
    if address.tracking.startswith("http"):
        server = masked(address.tracking).replace(f"{MASK}@", "")
        print(f"The runs are on your server: {runs_page(server, experiment)}")
        return True
    _require_free(port)
    # On the command line, a password would show in the list of processes.
    os.environ["MLFLOW_BACKEND_STORE_URI"] = address.tracking
    os.environ["MLFLOW_REGISTRY_STORE_URI"] = address.registry
    # Background jobs serve MLflow's tracing features, and cost several processes.
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    os.environ.setdefault("PYTHONWARNINGS", "ignore")  # the server's are for MLflow's authors
    from mlflow.cli import server as serve

    print("Starting the MLflow UI...", flush=True)
    link = runs_page(f"http://{HOST}:{port}", experiment)
    Thread(target=_announce, args=(port, link), daemon=True).start()
    options = ["--host", HOST, "--port", str(port), "--uvicorn-opts", "--log-level warning"]
    try:
        serve.main([*options, "--workers", "1"], standalone_mode=False)
    except SystemExit as ended:
        if ended.code in (1, 2):
            raise InputError("The MLflow server stopped. Its own message is above.") from None
    return True
