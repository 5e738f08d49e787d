"""Decide a day's receipts, from a folder of images or from a file of predictions.

With --out it writes the decisions, a review queue and the final labels to a folder. Without, it
prints one CSV row for each row of the file. A record that breaks the policy's contract, or an image
that cannot be read, comes out as `reject`, with the reason.
"""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from demur.cli.record_arguments import add_record_arguments, decide_records, read_overrides
from demur.cli.run_arguments import NamedPolicy, load_policy
from demur.errors import InputError
from demur.files import csv_lines, writing
from demur.serving.decisions import Decisions, decision_columns

if TYPE_CHECKING:
    from demur.live.decide.day import Day

EXAMPLE = """demur decide @champion incoming/monday --out batches/monday --capacity 80
  demur decide results/bundle.json results/records.parquet > decisions.csv"""


def add_arguments(parser: ArgumentParser) -> None:
    add_record_arguments(parser, "a receipts folder, or a table or an .npz of predictions")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--out", type=Path, metavar="DIR", help="for the decisions and the queue")
    output.add_argument("--jsonl", action="store_true", help="print JSON Lines in place of CSV")
    parser.add_argument("--model", type=Path, metavar="DIR", help="in place of the stored folder")
    parser.add_argument(
        "--capacity",
        type=int,
        metavar="N",
        help="how many receipts people can do today, the fair sample included; images or "
        "fields, under the unit image",
    )
    parser.add_argument(
        "--overflow",
        choices=["wait", "accept"],
        help="whether reviews that do not fit wait (the default), or take the model's answer",
    )
    parser.add_argument(
        "--images", type=Path, metavar="RECEIPTS_FOLDER", help="the pictures of saved predictions"
    )


def _print(decisions: Decisions, as_json_lines: bool) -> None:
    if as_json_lines:
        sys.stdout.writelines(json.dumps(vars(each)) + "\n" for each in decisions)
    else:
        sys.stdout.writelines(csv_lines([columns := decision_columns(decisions)]))
        sys.stdout.writelines(csv_lines(zip(*columns.values(), strict=True)))


def _from_images(policy: NamedPolicy, arguments: Namespace) -> "Day":
    from demur.live.decide.day import decide_folder
    from demur.pipeline.stage import CACHE, engine_config

    ours = [word for word in arguments.overrides if word.lstrip("+").startswith("engine")]
    others = [word for word in arguments.overrides if word not in ours]
    names = read_overrides(arguments.column, others).columns
    model = arguments.model or policy.model
    if policy.bundle.contract.stated:
        raise InputError(
            f"{arguments.records} is a folder, but {policy.name} decides a table of answers and "
            f"confidences. Give that table, and its pictures with --images {arguments.records}."
        )
    if model is None or not (arguments.model or model.is_dir()):
        raise InputError(
            f"No model folder is stored with {policy.name}. Give it with --model, or give saved "
            "predictions in place of images."
        )
    return decide_folder(policy.bundle, model, arguments.records, names, engine_config(ours), CACHE)


def _check(arguments: Namespace, pictured: bool) -> None:
    if pictured and not arguments.out:
        raise InputError(f"{arguments.records} is a folder. Add --out DIR for its queue.")
    if pictured and arguments.images:
        raise InputError(
            f"{arguments.records} has its pictures. --images is for saved predictions."
        )
    for flag in ("capacity", "overflow", "images"):
        if getattr(arguments, flag) is not None and not arguments.out:
            raise InputError(f"--{flag} is for a queue. Add --out DIR.")
    if arguments.overflow and arguments.capacity is None:
        raise InputError("--overflow is for reviews that do not fit. Add --capacity N.")
    if (arguments.capacity or 0) < 0:
        raise InputError(f"--capacity is {arguments.capacity}. Give a number of 0 or more.")


def _write(policy: NamedPolicy, arguments: Namespace, pictured: bool) -> Decisions:
    from demur.live.collect.answers import ReviewAnswers, ReviewedBatch
    from demur.live.collect.final import LABELS, write_labels
    from demur.live.decide.batch_folder import Origin
    from demur.live.decide.day import Day, require_room, write_batch
    from demur.live.decide.queue import Capacity
    from demur.reporting.loop import decided_text

    require_room(out := arguments.out)
    if pictured:
        day = _from_images(policy, arguments)
        for note in day.table.notes:
            print(f"Warning: {note}", file=sys.stderr)
    else:
        day = Day.of_predictions(*decide_records(policy.bundle, arguments)[1:], arguments.images)
    origin, units = Origin(policy.name, policy.run_id, policy.version), arguments.capacity
    capacity = None if units is None else Capacity(units, arguments.overflow or "wait")
    batch, new = write_batch(out, policy.bundle, origin, day, capacity)
    reviewed = ReviewedBatch(batch, ReviewAnswers.load(batch))
    if not (out / LABELS).exists():
        write_labels(reviewed)
    print(decided_text(reviewed, new))
    return day.decisions


def run(arguments: Namespace) -> bool:
    _check(arguments, pictured := arguments.records.is_dir())
    policy = load_policy(arguments.bundle, with_model=pictured and not arguments.model)
    if not arguments.out:
        decisions = decide_records(policy.bundle, arguments)[2]
        with writing("standard output"):
            _print(decisions, arguments.jsonl)
    else:
        decisions = _write(policy, arguments, pictured)
    if rejects := int(decisions.rejected.sum()):
        first = decisions[int(decisions.rejected.argmax())].reason
        share = f"{rejects:,} of {len(decisions):,}"
        print(f"{share} records were rejected. First: {first}", file=sys.stderr)
    return True
