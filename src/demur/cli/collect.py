"""Record the reviewers' answers to a batch, and add its fair sample to the project's receipts.

ANSWERS is the filled queue.csv, as a spreadsheet saves it, or Label Studio's JSON, JSON-MIN or CSV
export. Answers outside the fair sample would bias the study, so they go to DIR/training instead.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

EXAMPLE = "demur collect batches/monday batches/monday/queue.csv"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("batch", type=Path, metavar="DIR", help="written by `demur decide --out`")
    parser.add_argument("answers", type=Path, metavar="ANSWERS")
    parser.add_argument(
        "--correct", action="store_true", help="let these answers replace ones collected earlier"
    )


def run(arguments: Namespace) -> bool:
    from demur.live.collect.collecting import collect
    from demur.live.collect.study import open_study
    from demur.live.decide.batch_folder import DecidedBatch
    from demur.pipeline.editing import editing_receipts
    from demur.reporting.loop import collected_text

    batch = DecidedBatch.load(arguments.batch)
    with editing_receipts() as config, open_study(config.inputs, batch.bundle) as study:
        done = collect(batch, arguments.answers, study, config.split, arguments.correct)
    print(collected_text(batch, done, config.inputs.receipts))
    return True
