"""Compare a challenger with the champion on the same test receipts.

Each is a results folder, an MLflow run's id or name, or @champion. Exits 1 when the challenger is
credibly worse or misses its budget.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from demur.errors import InputError, require_extra
from demur.files import write_text

if TYPE_CHECKING:
    from demur.evaluation.compare import Contender

EXAMPLE = "demur compare @champion results --markdown comparison.md"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("champion")
    parser.add_argument("challenger")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write it as Markdown")
    parser.add_argument("--all", action="store_true", help="list every slice and receipt")


def _load(reference: str) -> "Contender":
    from demur.evaluation.compare import Contender

    if Path(reference).exists():
        return Contender.load(Path(reference), reference)
    try:
        require_extra("workflow", "mlflow")
        from demur.pipeline.stage import tracking_config
        from demur.tracking.registry import contender
        from demur.tracking.store import open_store

        with open_store(tracking_config()) as store:
            return contender(store, store.run(reference))
    except InputError as error:
        raise InputError(
            f"{reference} is not a folder, so it was taken for a run. {error}"
        ) from None


def run(arguments: Namespace) -> bool:
    from demur.evaluation.compare import compare
    from demur.reporting.comparison import render

    result = compare(_load(arguments.champion), _load(arguments.challenger))
    print(render(result, markdown=False, everything=arguments.all), end="")
    if arguments.markdown:
        write_text(arguments.markdown, render(result, markdown=True, everything=arguments.all))
    return not result.fails
