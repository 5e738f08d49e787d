"""Compare a challenger with the champion on the same test receipts.

Each is a results folder, an MLflow run's id, name or closing hash, or @champion. Exits 1 when the
challenger is worse by more than chance explains, or when its own verdict is "Do not use".
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from demur.cli.run_arguments import add_label_map, add_margin, load_run
from demur.files import write_text

EXAMPLE = "demur compare @champion results --markdown comparison.md"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("champion")
    parser.add_argument("challenger")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write it as Markdown")
    parser.add_argument("--all", action="store_true", help="list every slice and new mistake")
    add_margin(parser)
    add_label_map(parser)


def run(arguments: Namespace) -> bool:
    from demur.evaluation.compare import compare
    from demur.evaluation.gate import Terms, passes
    from demur.reporting.comparison import render

    champion, challenger = map(load_run, (arguments.champion, arguments.challenger))
    result = compare(champion, challenger, Terms(arguments.margin, dict(arguments.label_map)))
    print(render(result, markdown=False, everything=arguments.all), end="")
    if arguments.markdown:
        write_text(arguments.markdown, render(result, markdown=True, everything=arguments.all))
    return passes(challenger, result.judgement)
