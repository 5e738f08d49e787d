"""model.yaml: what a model folder says about its model."""

import re
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, Self

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from demur import limits
from demur.errors import InputError, explain
from demur.models.preprocessing import Preprocessing

Format = Literal["torch", "export", "torchscript", "onnx", "huggingface"]
UNFILLED = re.compile(r"[^#]*[:\[,-] *\?\?\?\s*([#,\]].*)?")


class Card(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Format = "torch"
    classes: list[str] | None = None
    preprocessing: Preprocessing | None = None
    weights: str | None = None
    module: dict[str, Any] | None = None
    name: str | None = None
    revision: str | None = None
    trained_on: list[str] | str | None = None
    weights_key: str | None = None
    dtype: Literal["float32", "float16", "bfloat16", "auto"] | None = None
    outputs: Literal["logits", "probabilities"] = "logits"
    expected_accuracy: Annotated[float, Field(gt=0, le=1)] | None = None

    @model_validator(mode="after")
    def _fits_format(self) -> Self:
        own = ["classes", "preprocessing", "weights"]
        for key, owner in (("dtype", "huggingface"), ("weights_key", "torch")):
            if getattr(self, key) and self.format != owner:
                raise ValueError(f"{key} is only for the format {owner}; remove the key")
        if self.format == "huggingface":
            if given := [key for key in own if getattr(self, key)]:
                raise ValueError(f"a Hugging Face model brings its own {given[0]}; remove the key")
            return self
        needed = [*own, "module"] if self.format == "torch" else own
        if missing := [key for key in needed if not getattr(self, key)]:
            raise ValueError(f"the format {self.format} needs {', '.join(missing)}")
        classes = self.classes or []
        if not 2 <= len(set(classes) - {""}) == len(classes) <= limits.CLASSES:
            raise ValueError(f"classes must be 2 to {limits.CLASSES:,} different names")
        if self.module is not None and "_target_" not in self.module:
            raise ValueError("module needs a _target_, such as my_code.MyNet")
        return self


def unfilled_lines(text: str) -> dict[int, str]:
    """The lines of a drafted model.yaml that still say ???, by number, each with its key."""
    lines = enumerate(text.splitlines(), 1)
    return {n: line.partition(":")[0].strip() for n, line in lines if UNFILLED.fullmatch(line)}


def _arguments(read: Any, typed: Any, card: dict[str, Any], path: Path) -> Any:
    """A module's arguments. Class names among them stay as typed, like the card's own."""
    if typed == card.get("classes"):
        return typed
    if isinstance(read, dict) and isinstance(typed, dict):
        return {k: _arguments(each, typed.get(k), card, path) for k, each in read.items()}
    if isinstance(read, list) and isinstance(typed, list):
        return [_arguments(*pair, card, path) for pair in zip(read, typed, strict=True)]
    if isinstance(read, int) and re.fullmatch(r"0\d+", str(typed)):
        raise InputError(f"{path}: YAML reads {typed} as {read}. Put it in quotes, or drop the 0.")
    return read


def read_card(folder: Path) -> Card:
    path = folder / "model.yaml"
    if not path.is_file():
        if (folder / "config.json").is_file():
            return Card(format="huggingface")
        raise InputError(
            f"{folder} has no model.yaml. `demur init DIR --model {folder} --receipts ...` drafts "
            "one; see docs/models.md."
        )
    try:
        text = path.read_text(encoding="utf-8-sig")
        if unfilled := unfilled_lines(text):
            lines = ", ".join(f"{key} (line {number})" for number, key in unfilled.items())
            raise InputError(f"{path} still has ??? for {lines}. Fill those in.")
        # Names stay as typed: YAML would read the class `no` as false and the id 007 as 7.
        typed = yaml.load(text, yaml.BaseLoader)
        content = (
            OmegaConf.to_container(OmegaConf.create(text)) if isinstance(typed, dict) else None
        )
        if not isinstance(content, dict):
            raise InputError(f"{path} must hold keys and values; see docs/models.md.")
        for key in ("classes", "trained_on", "revision", "name", "weights", "weights_key"):
            if content.get(key) is not None:
                content[key] = typed[key]
        if isinstance(content.get("module"), dict):
            content["module"] = _arguments(content["module"], typed["module"], typed, path)
        return Card.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}. See docs/models.md.") from None
    except (yaml.YAMLError, OmegaConfBaseException, UnicodeError) as error:
        raise InputError(f"{path} is not valid YAML in UTF-8: {error}") from None


def file_in(folder: Path, name: str | None, key: str) -> Path:
    """Outside the folder, a file could change without changing the model's revision."""
    written = PureWindowsPath(str(name))  # which takes either slash, on every system
    path = folder.joinpath(*written.parts)
    if written.anchor or any(part[0] == "." for part in written.parts) or not path.is_file():
        raise InputError(
            f"{folder / 'model.yaml'}: {key} is {name!r}. Name a file that is inside the model "
            "folder and not hidden."
        )
    return path


def trained_receipts(folder: Path, card: Card) -> set[str]:
    """The ids listed in the card, or in the text file that it names, one a line."""
    ids = card.trained_on or []
    if isinstance(ids, str):
        path = file_in(folder, ids, "trained_on")
        try:
            ids = path.read_text(encoding="utf-8-sig").splitlines()
        except UnicodeError:
            raise InputError(f"{path} has another encoding than UTF-8. Save it as UTF-8.") from None
    return {name.strip() for name in ids} - {""}
