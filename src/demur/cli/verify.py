"""Recompute the committed result from its model and data, and compare it stage by stage.

It works in a scratch copy with no stage cache. Exits 1 on a difference.
"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from demur.errors import require_extra
from demur.reporting.grid import Grid

if TYPE_CHECKING:
    from demur.pipeline.verify import Verification

EXAMPLE = "dvc pull && demur verify --record"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--record", action="store_true", help="note the verdict and platform on the MLflow run"
    )


def _conclusion(result: "Verification") -> str:
    if not (first := result.first_different):
        return f"Verified: {result.status}."
    cause = "; ".join(result.causes) or "none was found in the inputs; suspect the hardware"
    return f"Different, first at the stage {first.stage}. Likely cause: {cause}."


def _record(result: "Verification") -> str:
    from demur.pipeline.stage import environment, tracking_config
    from demur.tracking.identity import result_digest
    from demur.tracking.runs import log_verification
    from demur.tracking.store import open_store

    outputs = result.committed.outputs
    digest = result_digest(lambda name: outputs.get(f"results/{name}", ""))
    with open_store(tracking_config()) as store:
        return log_verification(store, digest, result.status, _conclusion(result), environment())


def run(arguments: Namespace) -> bool:
    require_extra("workflow", "dvc", "mlflow")
    from demur.pipeline.verify import verify

    print("Recomputing every stage in a scratch copy...", file=sys.stderr)
    result = verify(Path.cwd())
    if result.committed.revision is None:
        print("dvc.lock is not committed, so the workspace's result was checked.\n")
    print(Grid.of((), ((each.stage, each.status, each.detail) for each in result.checks)).as_text())
    print(f"\n{_conclusion(result)}")
    if arguments.record:
        print(_record(result))
    return result.first_different is None
