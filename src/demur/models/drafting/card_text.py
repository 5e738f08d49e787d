"""A commented model.yaml, with ??? for what only the user knows."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from demur.models.drafting.class_search import UNKNOWN
from demur.models.drafting.facts import Facts

COMMENT_COLUMN = 32
MOST_SUGGESTED = 100


def _value(value: object) -> str:
    return UNKNOWN if value in (None, UNKNOWN) else json.dumps(value, ensure_ascii=False)


def _line(text: str, comment: str) -> str:
    return f"{text:<{COMMENT_COLUMN}} # {comment}"


def _classes(facts: Facts, labels: Sequence[str]) -> Iterator[str]:
    count = f"{facts.outputs} " if facts.outputs and facts.outputs > 1 else ""
    yield _line(f"classes: {_value(facts.classes)}", f"in the order of the model's {count}outputs")
    if facts.classes or not 1 < len(labels) <= MOST_SUGGESTED:
        return
    width = max(facts.outputs or len(labels), 2)  # one sigmoid stands for two classes
    if width != len(labels):
        yield f"# The model has {width} classes, but the receipts have {len(labels)} labels."
        if width < len(labels):
            yield "# Those that are no class need inputs.label_map; see docs/labels.md."
    else:
        yield "# If training sorted the classes by name, as ImageFolder does, that is:"
        yield f"#   {_value(list(labels))}"


def _module(facts: Facts) -> Iterator[str]:
    if facts.weight_keys:
        yield _line(f"weights_key: {UNKNOWN}", f"one of {_value(list(facts.weight_keys))}")
    yield _line("module:", "what builds the model, then its arguments")
    module = dict(facts.module or {})
    yield _line(
        f"  _target_: {module.pop('_target_', UNKNOWN)}",
        "net.MyNet is MyNet in this folder's net.py, which gets imported",
    )
    yield from (f"  {name}: {_value(value)}" for name, value in module.items())


def _preprocessing(facts: Facts) -> Iterator[str]:
    height, width = facts.size or (None, None)
    colour = {1: "grey", 3: "rgb"}.get(facts.channels or 0, UNKNOWN)
    yield _line("preprocessing:", "exactly as for validation in the training code")
    yield _line(f"  height: {_value(height)}", "of the model's input, in pixels")
    yield f"  width: {_value(width)}"
    yield _line(f"  colour: {colour}", "rgb, grey, or bgr if OpenCV read the images")
    yield _line("  resize: stretch", "or crop (fill, keep the centre), or pad (fit, on white)")
    yield _line("  # shorter_side: 256", "with crop: Resize(256) and then CenterCrop")
    yield _line("  interpolation: bilinear", "or nearest, bicubic, lanczos")
    if facts.channels_last:
        yield "  layout: channels_last"
    if facts.takes_bytes:
        yield _line("  pixels: bytes", "0 to 255")
        return
    yield _line("  pixels: unit", "0 to 1, as ToTensor gives; or bytes for 0 to 255")
    for key, none, imagenet in (
        ("mean", 0, "0.485, 0.456, 0.406"),
        ("std", 1, "0.229, 0.224, 0.225"),
    ):
        usual = "" if colour == "grey" else f"; ImageNet's is [{imagenet}]"
        yield _line(f"  {key}: {UNKNOWN}", f"[{none}] without Normalize{usual}")


def draft(facts: Facts, weights: Sequence[str], labels: Sequence[str]) -> str:
    """`weights` are the files that it could be, and `labels` those of the manifest."""
    lines = [
        "# What demur needs to know to run this model. docs/models.md explains each key.",
        _line(f"format: {facts.format or UNKNOWN}", "torch, export, torchscript or onnx"),
        f"weights: {_value(weights[0])}"
        if len(weights) == 1
        else _line(f"weights: {UNKNOWN}", f"a file in this folder: {_value(list(weights[:8]))}"),
        *_classes(facts, labels),
        *(_module(facts) if facts.format in ("torch", None) else ()),
        *_preprocessing(facts),
        _line("# outputs: probabilities", "if the model ends in a softmax, or in one sigmoid"),
        _line("# expected_accuracy: 0.95", "from training; a dump far below it gets a warning"),
        _line("# trained_on: trained_on.txt", "receipt ids to leave out, one a line"),
    ]
    return "\n".join(lines) + "\n"


def card_lines(card: Mapping[str, Any]) -> str:
    """A card without comments, with a line for each value so that a ??? can be pointed at."""
    lines = []
    for key, value in card.items():
        if isinstance(value, dict):
            shown = ("null" if each is None else _value(each) for each in value.values())
            lines += [f"{key}:", *map("  {}: {}".format, value, shown)]
        elif value is not None or key == "classes":
            lines.append(f"{key}: {_value(value)}")
    return "\n".join(lines) + "\n"
