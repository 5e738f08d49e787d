"""Rank several runs on the test receipts that they share.

Each is a results folder, an MLflow run's id, name or closing hash, or @champion. Exits 1 when none
of them is fit to promote.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from demur.cli.run_arguments import add_label_map, load_run
from demur.files import write_text

EXAMPLE = "demur rank @champion results audits/v3 --markdown ranking.md"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write it as Markdown")
    add_label_map(parser)


def run(arguments: Namespace) -> bool:
    from demur.evaluation.gate import fitness
    from demur.evaluation.rank import rank
    from demur.reporting.ranking import render_ranking

    runs = [load_run(reference) for reference in arguments.runs]
    ranking = rank(runs, dict(arguments.label_map))
    print(render_ranking(ranking, markdown=False), end="")
    if arguments.markdown:
        write_text(arguments.markdown, render_ranking(ranking, markdown=True))
    return any(fitness(each).fit for each in runs)
