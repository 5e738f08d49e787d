"""Record the reviewers' answers, write the final labels, and add the fair sample to the study.

ANSWERS is a filled queue.csv or recheck.csv, as a spreadsheet saves it, or Label Studio's JSON,
JSON-MIN or CSV export. Answers outside the fair sample would bias the study, so they go to the
batch's folder training instead. For a field, type its value under `label`, or put an x under
`confirm` if the one shown is right. Outside a project, all is done but adding to the study.
"""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

from demur.errors import InputError
from demur.files import locked

EXAMPLE = """demur collect batches/monday batches/monday/queue.csv --reviewer ana
  demur collect batches export.json"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "batch", type=Path, metavar="DIR", help="a batch of `demur decide`, or a folder of batches"
    )
    parser.add_argument("answers", type=Path, nargs="+", metavar="ANSWERS")
    parser.add_argument(
        "--reviewer", default="", metavar="NAME", help="who answered, where a file does not say"
    )
    parser.add_argument(
        "--correct", action="store_true", help="let these answers replace ones collected earlier"
    )
    parser.add_argument(
        "--insist",
        action="store_true",
        help="take answers that agree with the model only as often as shuffled ones would",
    )


def run(arguments: Namespace) -> bool:
    from demur.live.collect.collecting import collect, collect_without_study
    from demur.live.collect.merging import come_apart, merge
    from demur.live.collect.replies import read_replies, refuse_unsettled
    from demur.live.decide.batch_folder import load_batches
    from demur.pipeline.editing import editing_receipts
    from demur.pipeline.stage import in_project
    from demur.reporting.loop import collected_text, others_text

    batches, files = load_batches(arguments.batch), arguments.answers
    alone = batches[0].folder == arguments.batch
    with ExitStack() as stack:
        config = stack.enter_context(editing_receipts()) if in_project() else None
        for batch in () if config else batches:
            stack.enter_context(locked(batch.folder / ".collect.lock"))
        label_map = config.inputs.label_map if config else None
        replies = read_replies(files, batches, label_map or {}, arguments.reviewer.strip())
        if replies.others and not (replies.of_batch or replies.problems):
            raise InputError(
                f"Every row belongs to another batch, and is not in this batch's queue "
                f"({arguments.batch}). Give that batch, or the folder that holds it."
            )
        merges = [
            merge(batch, replies.of_batch.get(batch.label.id, []), arguments.correct)
            for batch in batches
            if alone or batch.label.id in replies.of_batch
        ]
        apart = [] if arguments.insist else come_apart(merges, replies)
        problems = [*replies.problems, *apart, *(p for each in merges for p in each.problems)]
        refuse_unsettled(files, problems, merges[0].reviewed.batch if merges else batches[0])
        for merged in merges:
            if config:
                done = collect(merged, config.inputs, config.split)
                said = collected_text(done, config.inputs.receipts)
            else:
                said = collected_text(collect_without_study(merged), None)
            print(said if alone else f"{merged.reviewed.batch.folder}:\n{said}\n", flush=True)
    if not merges:
        print(f"There are no answers to the batches in {arguments.batch}.")
    if replies.others.total():
        print(others_text(replies.others))
    return True
