"""The model.yaml of a new version: what its weights say, and the rest from the version before."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from demur.files import visible_files
from demur.models.card import Card, trained_receipts
from demur.models.drafting.card_text import card_lines
from demur.models.drafting.class_search import CLASS_COUNT, UNKNOWN
from demur.models.drafting.facts import Facts

# These were true of the earlier weights only.
NOT_KEPT = {"name", "revision", "expected_accuracy", "weights_key", "module"}


@dataclass(frozen=True)
class NextCard:
    """`files` are those that it names or needs, by their names in the new folder."""

    text: str
    classes: list[str] | None
    files: dict[str, Path]
    notes: list[str]


def _preprocessing(facts: Facts, earlier: dict[str, Any], same_format: bool) -> dict[str, Any]:
    steps = dict(earlier)
    if facts.size and facts.size != (steps["height"], steps["width"]):
        steps["height"], steps["width"] = facts.size
        steps |= {"shorter_side": UNKNOWN} if steps.get("shorter_side") else {}
    if facts.channels and (facts.channels == 1) != (steps.get("colour") == "grey"):
        steps |= {"colour": "grey" if facts.channels == 1 else UNKNOWN}
        steps |= {"mean": UNKNOWN, "std": UNKNOWN}
    if facts.format == "onnx" or not same_format:
        steps["layout"] = "channels_last" if facts.channels_last else "channels_first"
    if facts.takes_bytes:
        steps |= {"pixels": "bytes", "mean": [0], "std": [1]}
    return steps


def _module(facts: Facts, earlier: Card, classes: list[str] | None) -> dict[str, Any]:
    """The earlier arguments, if it is still that class, with those about the classes renewed."""
    found, old = facts.module or {}, earlier.module or {"_target_": UNKNOWN}
    if found and found["_target_"] != old["_target_"]:
        return found
    count = facts.outputs or len(classes or ()) or UNKNOWN
    counts = {name: count for name, was in old.items() if CLASS_COUNT.fullmatch(name) and was != 1}
    names = {name: classes or UNKNOWN for name, was in old.items() if was == earlier.classes}
    return found | old | counts | names


def next_card(facts: Facts, weights: Path, earlier: Card, folder: Path) -> NextCard:
    """`earlier` is the card in `folder`, and not that of a Hugging Face model."""
    card = earlier.model_dump(mode="json", exclude_unset=True, exclude=NOT_KEPT)
    files, known = {weights.name: weights, **facts.companions}, earlier.classes or []
    fits = facts.outputs in (None, len(known)) or (facts.outputs, len(known)) == (1, 2)
    classes = facts.classes or (known if fits else None)
    same_format = facts.format == earlier.format
    card |= {"format": facts.format, "weights": weights.name, "classes": classes}
    card["preprocessing"] = _preprocessing(facts, card["preprocessing"], same_format)
    if facts.format == "torch":
        card["module"] = _module(facts, earlier, classes)
        code = (name for name in visible_files(folder) if name.endswith(".py"))
        files |= {} if facts.companions else {name: folder / name for name in code}
    if facts.weight_keys:
        usual = earlier.weights_key
        card["weights_key"] = usual if usual in facts.weight_keys else UNKNOWN
    taken = "classes, their order and the preprocessing" if classes is known else "preprocessing"
    notes = [f"Took the {taken} from {folder / 'model.yaml'}."]
    if not classes:
        notes.append(f"The new model has {facts.outputs} outputs, and that one had {len(known)}.")
    if earlier.outputs == "probabilities":
        notes.append(
            "Kept its `outputs: probabilities`. Delete that line unless the new model ends in a "
            "softmax or a sigmoid too."
        )
    if trained_receipts(folder, earlier):
        notes.append("Kept its trained_on too. Add the receipts that only the new model has seen.")
    if isinstance(earlier.trained_on, str):
        name = earlier.trained_on.replace("\\", "/")
        files[name] = folder / name
    if earlier.expected_accuracy:
        notes.append("Left out its expected_accuracy. Add the new model's own.")
    return NextCard(card_lines(card), classes, files, notes)
