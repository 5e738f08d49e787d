"""Calibrate saved predictions, choose a threshold and score it, without DVC or MLflow.

Exits 1 when the verdict is "Do not use", as when the budget cannot be met.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

EXAMPLE = "demur audit predictions.csv --out audit policy.reviews_per_100=15 policy.max_risk=0.03"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("predictions", type=Path, help="a table or an .npz of labelled logits")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="key=value", help="Hydra overrides"
    )


def run(arguments: Namespace) -> bool:
    from demur.pipeline.audit import audit

    summary, fit = audit(arguments.predictions, arguments.out, arguments.overrides)
    print(f"{summary}\nReport: {arguments.out / 'report.html'}")
    return fit
