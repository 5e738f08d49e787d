"""Decide a file of predictions with a bundle, and print one CSV row for each of its rows.

A record that breaks the bundle's contract comes out as `reject`, with the reason.
"""

import json
import sys
from argparse import ArgumentParser, Namespace
from itertools import chain
from operator import attrgetter

from demur.cli.records import add_record_arguments, decide_records
from demur.reporting.text import csv_lines
from demur.serving.decisions import COLUMNS

EXAMPLE = "demur decide results/bundle.json results/records.parquet > decisions.csv"


def add_arguments(parser: ArgumentParser) -> None:
    add_record_arguments(parser)
    parser.add_argument("--jsonl", action="store_true", help="print JSON Lines in place of CSV")


def run(arguments: Namespace) -> bool:
    _, _, decisions = decide_records(arguments)
    if arguments.jsonl:
        sys.stdout.writelines(json.dumps(vars(each)) + "\n" for each in decisions)
    else:
        sys.stdout.writelines(csv_lines(chain([COLUMNS], map(attrgetter(*COLUMNS), decisions))))
    if rejects := int(decisions.rejected.sum()):
        first = decisions[int(decisions.rejected.argmax())].reason
        print(
            f"{rejects:,} of {len(decisions):,} records were rejected. First: {first}",
            file=sys.stderr,
        )
    return True
