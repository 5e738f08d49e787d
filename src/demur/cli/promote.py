"""Register a run's model in MLflow, and make it the champion if it has earned that.

It has if it is credibly better, or the first to meet its budget. Exits 1 when it is not promoted.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from demur.errors import InputError, require_extra

EXAMPLE = "dvc repro && demur promote"


def add_arguments(parser: ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "reference", nargs="?", metavar="RUN", help="an id or name (default: that of results/)"
    )
    what.add_argument("--rollback", action="store_true", help="go back to the previous champion")
    parser.add_argument(
        "--allow-unclear",
        action="store_true",
        help="promote also on 'cannot tell', or when the two cannot be compared",
    )


def run(arguments: Namespace) -> bool:
    require_extra("workflow", "mlflow")
    from demur.pipeline.stage import RESULTS, tracking_config
    from demur.tracking import registry
    from demur.tracking.identity import code_digest, workspace_digest
    from demur.tracking.store import open_store

    with open_store(config := tracking_config()) as store:
        if arguments.rollback:
            result = registry.roll_back(store)
        elif arguments.reference:
            result = registry.promote(
                store, store.run(arguments.reference), arguments.allow_unclear
            )
        else:
            ready = (RESULTS / "tracked.json").is_file()
            if not (logged := ready and store.finished(workspace_digest(RESULTS), code_digest())):
                raise InputError(
                    f"{Path.cwd() / RESULTS.root} holds no result that is logged in this store. "
                    "Run `dvc repro`, or `dvc repro -sf track` to log it again, or name a run."
                )
            result = registry.promote(store, logged, arguments.allow_unclear)
    outcome = "is the champion" if result.holds else "is registered, but not promoted"
    print(f"Version {result.version} of {config.registered_model} {outcome}. {result.reason}")
    return result.holds
