"""The one list of calibrators, which the config, `auto` and stored files all read."""

from functools import reduce
from operator import or_
from typing import Annotated, Any

from pydantic import Discriminator, GetPydanticSchema, Tag

from demur.calibration import structured
from demur.calibration.correction import Correction
from demur.errors import InputError

# From the simplest up, which is the order in which `auto` prefers them.
CORRECTIONS: tuple[type[Correction], ...] = (
    structured.Bias,
    structured.Vector,
    structured.Matrix,
)
BY_FORM = {kind.form: kind for kind in CORRECTIONS}
METHODS = ("temperature", *BY_FORM, "auto")


def _form(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return getattr(stored, "form", None)
    # Structured scaling is stored without its name.
    unnamed = "matrix" if stored.get("matrix") else "vector" if stored.get("slopes") else "bias"
    return stored.get("form", unnamed)


_ANY: Any = reduce(or_, (Annotated[kind, Tag(form)] for form, kind in BY_FORM.items()))
_SCHEMA = GetPydanticSchema(lambda _, make: make(Annotated[_ANY, Discriminator(_form)]))
# The type of a field that is written to a file and read back as the calibrator that it was.
StoredCorrection = Annotated[Correction, _SCHEMA]


def check_method(method: str, classes: int) -> None:
    if method not in METHODS:
        raise InputError(f"method is {method!r}. Choose one of {', '.join(METHODS)}.")
    if classes > (most := BY_FORM[method].most_classes if method in BY_FORM else classes):
        others = [kind.form for kind in CORRECTIONS if classes <= kind.most_classes]
        raise InputError(
            f"The calibrator {method} takes at most {most:,} classes, and there are "
            f"{classes:,}. Choose {' or '.join([*others[-1:], 'auto'])}."
        )
