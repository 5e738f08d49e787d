"""For `demur init`: from a checkpoint, an ONNX file or a training folder to a model folder."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from demur.errors import InputError
from demur.files import write_text
from demur.inputs.config import InputsConfig
from demur.inputs.labels import written_labels
from demur.inputs.receipts import read_manifest
from demur.models.card import unfilled_lines
from demur.models.drafting.card_text import draft
from demur.models.drafting.facts import Facts, facts_of, weight_files
from demur.pipeline.copying import copy_files, refuse_existing
from demur.policy.wrong import NONE_OF_THESE, UNSURE
from demur.steps.config import Config
from demur.steps.preflight import check_options, check_study

FOLDER = "model"


@dataclass(frozen=True)
class Draft:
    """`copies` are the files to bring into `folder`, by their names there.

    Where the `classes` are left to fill in, the study's `labels` are the best guess at them.
    """

    folder: Path
    card: str
    copies: dict[str, Path]
    classes: list[str] | None
    labels: list[str]

    def write(self) -> str:
        """Make the folder, and say what is left to do."""
        copy_files(self.copies, self.folder)
        write_text(path := self.folder / "model.yaml", self.card)
        said = [f"Copied {', '.join(self.copies)} to {self.folder}."] if self.copies else []
        unfilled = [f"  line {number}: {key}" for number, key in unfilled_lines(self.card).items()]
        more = ", and fill in each ???:" if unfilled else "."
        said += [f"Wrote {path}. Check it against your training code{more}", *unfilled]
        return "\n".join(said)


def describes_itself(folder: Path) -> bool:
    """A training folder may have a config.json too, but not Hugging Face's."""
    with suppress(OSError, ValueError, AttributeError):
        if json.loads((folder / "config.json").read_bytes()).keys() & {
            "model_type",
            "pretrained_cfg",
        }:
            return True
    return (folder / "model.yaml").is_file()


def _labels(inputs: InputsConfig) -> list[str]:
    """As the model would know them. There are none to list where they are one-hot."""
    written = written_labels(read_manifest(Path(inputs.receipts), inputs.columns))
    mapped = (
        (inputs.label_map or {}).get(name, name) for name in (written.names if written else ())
    )
    return sorted({name for name in mapped if name and name.lower() not in (NONE_OF_THESE, UNSURE)})


def _candidates(model: Path) -> list[Path]:
    found = weight_files(model) if model.is_dir() else [model]
    best = [path for path in found if "best" in path.name.lower()]
    return best if len(best) == 1 else found


def weights_of(model: Path) -> Path:
    """The file itself, or the one in a training folder that is meant."""
    if len(found := _candidates(model)) != 1:
        raise InputError(f"{model} holds {len(found)} files of weights. Give the one to study.")
    return found[0]


def code_folders(weights: Path) -> list[Path]:
    """Checkpoints are often kept a folder or two below the code."""
    return [*weights.absolute().parents][:3]


def plan_model_folder(project: Path, inputs: InputsConfig, copy: bool) -> Draft | None:
    """None if `model` needs no draft. Nothing is written yet.

    All that lies in a model folder counts towards its revision. So a single file is copied to a
    folder of its own, and so are the weights of a folder that holds the project or the receipts,
    or that is to be copied.
    """
    model, receipts = Path(inputs.model), Path(inputs.receipts)
    if model == receipts and model.is_file():
        return None
    if describes_itself(model):
        return None
    labels = _labels(inputs)
    holds_more = any(path.resolve().is_relative_to(model.resolve()) for path in (project, receipts))
    if model.is_dir() and not (copy or holds_more):
        found = _candidates(model)
        facts = facts_of(found[0], [model]) if len(found) == 1 else Facts()
        names = [path.relative_to(model).as_posix() for path in found]
        return Draft(model, draft(facts, names, labels), {}, facts.classes, labels)
    weights = weights_of(model)
    refuse_existing(project / FOLDER)
    facts = facts_of(weights, code_folders(weights))
    card, copies = draft(facts, [weights.name], labels), {weights.name: weights}
    return Draft(project / FOLDER, card, copies | facts.companions, facts.classes, labels)


def check_receipts(config: Config, drafted: Draft | None) -> None:
    """Refuse now what the first run would, as far as that can be known from a draft."""
    if not drafted:
        check_study(config.inputs, config=config)
        check_options(config)
    elif drafted.classes:
        check_study(config.inputs, drafted.classes, config)
    elif drafted.labels:
        check_study(config.inputs.model_copy(update={"labels": "name"}), drafted.labels, config)


def with_inputs(config: Config, model: Path, receipts: Path) -> Config:
    inputs = config.inputs.model_copy(update={"model": str(model), "receipts": str(receipts)})
    return config.model_copy(update={"inputs": inputs})
