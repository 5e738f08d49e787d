"""Gather the answers that `collect` kept for training, from many batches, into one receipts folder.

These are mostly the receipts that the model found hard, so train on them beside your other data,
and never measure on them. Run it again to bring the folder up to date.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

EXAMPLE = "demur gather batches --out ../reviewed"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "batches", type=Path, nargs="+", metavar="DIR", help="a batch, or a folder of batches"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new folder")


def run(arguments: Namespace) -> bool:
    from demur.live.collect.gathering import gather
    from demur.reporting.gathered import gathered_lines

    print(*gathered_lines(gather(arguments.batches, arguments.out), arguments.out), sep="\n")
    return True
