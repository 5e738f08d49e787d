"""For `demur init`: from a checkpoint, an ONNX file or a training folder to a model folder."""

import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from demur.errors import InputError
from demur.files import write_text
from demur.inputs.receipts import read_manifest
from demur.models.card import unfilled_lines
from demur.models.drafting.card_text import draft
from demur.models.drafting.facts import Facts, facts_of, weight_files
from demur.serving.reading import Columns

FOLDER = "model"


@dataclass(frozen=True)
class Draft:
    """`copies` are the files to bring into `folder`, by their names there."""

    folder: Path
    card: str
    copies: dict[str, Path]

    def write(self) -> str:
        """Make the folder, and say what is left to do."""
        for name, source in self.copies.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, self.folder / name)
        write_text(path := self.folder / "model.yaml", self.card)
        said = [f"Copied {', '.join(self.copies)} to {self.folder}."] if self.copies else []
        unfilled = [f"  line {number}: {key}" for number, key in unfilled_lines(self.card).items()]
        more = ", and fill in each ???:" if unfilled else "."
        said += [f"Wrote {path}. Check it against your training code{more}", *unfilled]
        return "\n".join(said)


def _describes_itself(folder: Path) -> bool:
    """A training folder may have a config.json too, but not Hugging Face's."""
    with suppress(OSError, ValueError, AttributeError):
        if json.loads((folder / "config.json").read_bytes()).keys() & {
            "model_type",
            "pretrained_cfg",
        }:
            return True
    return (folder / "model.yaml").is_file()


def _labels(receipts: Path) -> list[str]:
    try:
        return sorted({*read_manifest(receipts, Columns()).categories("label").names} - {""})
    except (InputError, KeyError):  # the dump will say what is wrong with the manifest
        return []


def plan_model_folder(project: Path, model: Path, receipts: Path) -> Draft | None:
    """None if `model` needs no draft. Nothing is written yet.

    All that lies in a model folder counts towards its revision. So a single file is copied to a
    folder of its own, and so are the weights of a folder that holds the project or the receipts.
    """
    if model == receipts and model.is_file():
        return None
    if model.is_dir() and _describes_itself(model):
        return None
    found = weight_files(model) if model.is_dir() else [model]
    best = [path for path in found if "best" in path.name.lower()] or found
    weights = best[0] if len(best) == 1 else None
    root = model if model.is_dir() else model.parent
    if model.is_dir() and not any(
        p.resolve().is_relative_to(root.resolve()) for p in (project, receipts)
    ):
        facts = facts_of(weights, [model]) if weights else Facts()
        names = [path.relative_to(model).as_posix() for path in ([weights] if weights else found)]
        return Draft(model, draft(facts, names, _labels(receipts)), {})
    if weights is None:
        raise InputError(
            f"{model} holds {len(found)} files of weights. Give the one to study as --model."
        )
    if os.path.lexists(project / FOLDER):
        raise InputError(f"{project / FOLDER} exists, and init overwrites nothing. Move it away.")
    # Checkpoints are often kept a folder or two below the code.
    facts = facts_of(weights, [*weights.absolute().parents][:3])
    copies = {weights.name: weights, **facts.companions}
    return Draft(project / FOLDER, draft(facts, [weights.name], _labels(receipts)), copies)
