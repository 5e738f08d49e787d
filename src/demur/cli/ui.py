"""Open this project's runs in the MLflow UI, on 127.0.0.1."""

import os
import sys
from argparse import ArgumentParser, Namespace

from demur.errors import require_extra
from demur.secrets import MASK, masked

EXAMPLE = "demur ui --port 5000"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=5000, help="default: %(default)s")


def run(arguments: Namespace) -> bool:
    require_extra("workflow", "mlflow")
    from demur.pipeline.stage import tracking_config
    from demur.tracking.store import open_store
    from demur.tracking.view import runs_page

    with open_store(tracking_config()) as store:
        uri, experiment = store.uri, store.experiment_id()
    if uri.startswith("http"):
        server = masked(uri).replace(f"{MASK}@", "")
        print(f"The runs are on your server: {runs_page(server, experiment)}")
        return True
    print(f"Open {runs_page(f'http://127.0.0.1:{arguments.port}', experiment)}", flush=True)
    options = ["--host", "127.0.0.1", "--port", str(arguments.port)]
    # On the command line, a password would show in the list of processes.
    os.environ["MLFLOW_BACKEND_STORE_URI"] = uri
    os.environ["MLFLOW_REGISTRY_STORE_URI"] = store.address.registry
    # Background jobs serve MLflow's tracing features, and cost several processes.
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", "--workers", "1", *options])
