"""Signs that a graph was captured in training mode, which `eval()` cannot undo."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from demur.errors import InputError

RATES = ("p", "dropout", "dropout_p")
BATCH_STATISTICS = (
    "The model's batch norm keeps no running statistics, so an image's logits depend on the images "
    "run beside it. Live decisions may then differ from these figures."
)


def training_step(name: str, given: Mapping[str, Any], random: bool) -> str | None:
    """What a graph's operation does that belongs to training, if anything.

    `given` holds its arguments by name, and `random` says whether it can draw random numbers.
    """
    flags = [given[key] for key in ("train", "training", "use_input_stats") if key in given]
    if False in flags:
        return None
    if "norm" in name and not random:
        # Without running statistics, as in instance norm, the flag is set in eval mode too.
        return "batch norm" if flags and given.get("running_mean") is not None else None
    rates = [given[key] for key in RATES if key in given]
    never = 1 if "bernoulli" in name else 0
    return "dropout" if random and never not in rates else None


def captured_in_training(path: Path, verb: str, step: str) -> InputError:
    return InputError(
        f"{path} was {verb} in training mode: its {step} is still on, which cannot be undone. "
        "Call model.eval() and save it again."
    )
