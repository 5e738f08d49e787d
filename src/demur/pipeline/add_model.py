"""`demur add-model`: the next version of a project's model."""

import os
from dataclasses import replace
from itertools import count
from pathlib import Path

from demur.errors import InputError
from demur.files import write_text
from demur.models.card import read_card
from demur.models.drafting.card_text import draft
from demur.models.drafting.facts import facts_of
from demur.models.drafting.next_card import next_card
from demur.pipeline.copying import copy_files, files_of, put_under_dvc, undone_on_failure
from demur.pipeline.model_folder import (
    Draft,
    check_receipts,
    code_folders,
    describes_itself,
    weights_of,
    with_inputs,
)
from demur.pipeline.params_text import with_path
from demur.pipeline.stage import PARAMS, project_config


def _draft(weights: Path, present: Path, folder: Path) -> tuple[Draft, list[str]]:
    if not present.is_dir():
        raise InputError(f"{present} is not here. Run `dvc pull`, or correct params.yaml.")
    earlier, facts = read_card(present), facts_of(weights, code_folders(weights))
    if earlier.format == "huggingface":
        copies = {weights.name: weights, **facts.companions}
        return Draft(folder, draft(facts, [weights.name], []), copies, facts.classes, []), []
    card = next_card(facts, weights, earlier, present)
    if {*(card.classes or ())} != {*(earlier.classes or ())}:
        card.notes.append(
            "Its classes differ. If the study has a label that it lacks, set inputs.label_map in "
            "params.yaml. `compare` and `promote` will need --label-map; see docs/labels.md."
        )
    return Draft(folder, card.text, card.files, card.classes, []), card.notes


def _folder_for(model: Path) -> Path:
    """A version that already has a folder of its own in the project stays there."""
    own = Path.cwd() in model.resolve().parents and model.is_dir()
    if own and (describes_itself(model) or weights_of(model).parent == model):
        return model.resolve().relative_to(Path.cwd())
    names = (f"models/v{number}" for number in count(2))
    return Path(next(n for n in names if not any(map(os.path.lexists, (n, f"{n}.dvc")))))


def add_model(model: Path) -> list[str]:
    """In the project that is the working directory. Returns what the user should know."""
    if not model.exists():
        raise InputError(f"{model} does not exist. Check the path.")
    config = project_config()
    present, receipts = Path(config.inputs.model), Path(config.inputs.receipts)
    if receipts.is_file():
        raise InputError(
            "This project runs on saved predictions, and so on no model. Set both `model` and "
            "`receipts` in params.yaml to the new version's file."
        )
    folder, drafted = _folder_for(model), None
    notes: list[str] = []
    name, in_place = folder.as_posix(), folder.exists()
    params = with_path(PARAMS.read_text("utf-8-sig"), "model", name)
    if describes_itself(model):
        read_card(model)
    else:
        drafted, notes = _draft(weights_of(model), present, folder)
        missing = {n: file for n, file in drafted.copies.items() if not (folder / n).exists()}
        drafted = replace(drafted, copies=missing)
    written = [*map(folder.joinpath, ["model.yaml", *(drafted.copies if drafted else ())])]
    with undone_on_failure([*written, Path(f"{name}.dvc")]):
        if drafted:
            notes.append(drafted.write())
        elif not in_place:
            copy_files(files_of(model), folder)
            notes.append(f"Copied {model} to {folder}.")
        put_under_dvc(Path(), [name])
        write_text(PARAMS, params)
    try:
        check_receipts(with_inputs(config, folder, receipts), drafted)
    except InputError as error:  # the remedy is often in params.yaml, which is about this model
        notes.append(f"Before it can run: {error}")
    return [*notes, f"params.yaml names {name} in place of {present}. Run `dvc repro`."]
