"""Check a batch of live predictions against a bundle's budget and validation figures.

A `label` column, filled in for the spot checks, adds the real selective risk. Exits 1 on an alarm.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from demur.cli.records import add_record_arguments, decide_records
from demur.errors import InputError
from demur.files import write_json
from demur.live.monitor import TOLERATED_SHARE, monitor
from demur.reporting.monitoring import render

EXAMPLE = "demur monitor results/bundle.json results/records.parquet --json monitor.json"


def add_arguments(parser: ArgumentParser) -> None:
    add_record_arguments(parser)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the findings as JSON")
    parser.add_argument(
        "--tolerate",
        type=float,
        default=TOLERATED_SHARE,
        metavar="SHARE",
        help="the share of rejects, or of new sources, that raises no alarm (default: %(default)s)",
    )


def run(arguments: Namespace) -> bool:
    from demur.live.batch import live_batch

    if not 0 <= arguments.tolerate <= 1:
        raise InputError(f"--tolerate is {arguments.tolerate}. Give a share from 0 to 1.")
    bundle, table, decisions = decide_records(arguments)
    result = monitor(bundle, live_batch(bundle, table, decisions), arguments.tolerate)
    print(render(result))
    if arguments.json:
        write_json(arguments.json, result)
    return not result.alarms
