"""Make a project in which `dvc repro` runs: on the synthetic demo, or on your own files.

For a model without a model.yaml it drafts one. No existing file is overwritten.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from demur.errors import InputError, require_extra

EXAMPLE = "demur init study --model runs/best.pt --receipts data/receipts"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument(
        "--model", type=Path, metavar="PATH", help="a model folder, a checkpoint or an ONNX file"
    )
    parser.add_argument("--receipts", type=Path, metavar="DIR", help="a receipts folder")
    parser.add_argument("--predictions", type=Path, metavar="FILE", help="in place of those two")


def run(arguments: Namespace) -> bool:
    require_extra("workflow", "dvc", "mlflow")
    from demur.pipeline.init import init

    model, receipts, saved = arguments.model, arguments.receipts, arguments.predictions
    if bool(model) != bool(receipts) or (saved and model):
        raise InputError("Give --model with --receipts, or --predictions, or none for the demo.")
    for note in init(arguments.folder, saved or model, saved or receipts):
        print(note)
    folder = arguments.folder.resolve()
    print(f"Made a project. With this environment active, run `dvc repro` in:\n  {folder}")
    return True
