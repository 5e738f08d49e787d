"""Bring a new version of the model into the project, and make it the one that `dvc repro` scores.

It goes to models/, under DVC. What its weights do not say is taken from the present model.yaml.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from demur.errors import require_extra

EXAMPLE = "demur add-model ../runs/retrained.pt && dvc repro"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="PATH", help="a model folder, a checkpoint or an ONNX file"
    )


def run(arguments: Namespace) -> bool:
    require_extra("workflow", "dvc")
    from demur.pipeline.add_model import add_model

    print(*add_model(arguments.model), sep="\n")
    return True
