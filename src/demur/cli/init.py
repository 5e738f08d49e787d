"""Make a project in which `dvc repro` runs: on the synthetic demo, or on your own files.

For a model without a model.yaml it drafts one. It checks the receipts' layout, columns and labels
at once. Inside a git repository, the project becomes part of it. No existing file is overwritten.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from demur.errors import InputError, require_extra

EXAMPLE = "demur init study --model runs/best.pt --receipts data/receipts --copy"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument(
        "--model", type=Path, metavar="PATH", help="a model folder, a checkpoint or an ONNX file"
    )
    parser.add_argument("--receipts", type=Path, metavar="DIR", help="a receipts folder")
    parser.add_argument("--predictions", type=Path, metavar="FILE", help="in place of those two")
    parser.add_argument(
        "--copy", action="store_true", help="bring those files into the project, under DVC"
    )
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="key=value", help="settings for params.yaml"
    )


def run(arguments: Namespace) -> bool:
    require_extra("workflow", "dvc", "mlflow")
    from demur.pipeline.init import init

    model, receipts, saved = arguments.model, arguments.receipts, arguments.predictions
    if bool(model) != bool(receipts) or (saved and model):
        raise InputError("Give --model with --receipts, or --predictions, or none for the demo.")
    if arguments.copy and not (model or saved):
        raise InputError("--copy needs --model with --receipts, or --predictions.")
    if saved and saved.is_dir():
        raise InputError(f"{saved} is a folder. Give it as --receipts, with --model.")
    if receipts and receipts.is_file() and receipts != model:
        raise InputError(
            f"--receipts {receipts} is a file. Give the folder that holds the images, or give "
            "saved predictions as --predictions."
        )
    given = arguments.folder, saved or model, saved or receipts, arguments.overrides
    for note in init(*given, copy=arguments.copy, check=True):
        print(note)
    folder = arguments.folder.resolve()
    print(f"Made a project. With this environment active, run `dvc repro` in:\n  {folder}")
    return True
