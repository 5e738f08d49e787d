"""Register a run's model in MLflow, and make it the champion if it has earned that.

It has if it is better by more than chance explains, within --margin, or the first to meet its
budget. Exits 1 when it is not promoted.
"""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from demur.cli.run_arguments import add_label_map, add_margin
from demur.errors import InputError, require_extra

EXAMPLE = "dvc repro && demur promote --margin 0.005"


def add_arguments(parser: ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "reference",
        nargs="?",
        metavar="RUN",
        help="an id, name or hash (default: that of results/)",
    )
    what.add_argument("--rollback", action="store_true", help="go back to the previous champion")
    add_margin(parser)
    add_label_map(parser)
    parser.add_argument(
        "--allow-unclear",
        action="store_true",
        help="promote also on 'cannot tell', or when the two cannot be compared",
    )
    parser.add_argument(
        "--force",
        action="store_true",
        help="let pass a budget that the test split shows broken, or a policy that is too often "
        "wrong to be of use; the version records this",
    )
    parser.add_argument(
        "--model", type=Path, metavar="DIR", help="the run's model folder, if it has moved since"
    )


def run(arguments: Namespace) -> bool:
    require_extra("workflow", "mlflow")
    from demur.evaluation.gate import Terms
    from demur.pipeline.freshness import require_fresh
    from demur.pipeline.stage import RESULTS, tracking_config
    from demur.tracking import registry
    from demur.tracking.identity import workspace_digest
    from demur.tracking.store import open_store

    if (reference := arguments.reference) and os.path.isdir(reference):
        if Path(reference).resolve() != RESULTS.root.resolve():
            raise InputError(
                f"{reference} is a folder, and only this project's results/ can be promoted as "
                "one. Give the id or name of its MLflow run, or promote it in its own project."
            )
        reference = None
    if not (arguments.rollback or reference):
        require_fresh(RESULTS.root)
    with open_store(config := tracking_config()) as store:
        if arguments.rollback:
            result = registry.roll_back(store)
        else:
            chosen = store.run(reference) if reference else None
            if not chosen and (RESULTS / "tracked.json").is_file():
                chosen = store.finished(workspace_digest(RESULTS))
            if not chosen:
                raise InputError(
                    f"{Path.cwd() / RESULTS.root} holds no result that is logged in this store. "
                    "Run `dvc repro`, or `dvc repro -sf track` to log it again, or name a run."
                )
            flags = (arguments.allow_unclear, arguments.force)
            terms = Terms(arguments.margin, dict(arguments.label_map), *flags)
            result = registry.promote(store, chosen, terms, arguments.model)
    outcome = "is the champion" if result.holds else "is registered, but not promoted"
    print(f"Version {result.version} of {config.registered_model} {outcome}. {result.reason}")
    print(*result.notes, sep="\n", end="\n" * bool(result.notes))
    return result.holds
