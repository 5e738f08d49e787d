"""Which columns a table must have, and what to tell the user when it lacks them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from demur import limits
from demur.errors import InputError, listing
from demur.serving.reading import KINDS, SCORE_COLUMN, Columns, Reading, column_key, is_score

SCORES = "logit_<class>"
# Among the columns that a study needs: its scores, or else an answer and a confidence.
ANSWERS = "answers"
ONE_HOT_PREFIX = "label_"
ANSWER = re.compile(r"(y_?)?(pred|predicted|predictions?)(_(class|label))?|y_?hat")
CONFIDENCE = re.compile(r"(\w+_)?(conf|confidences?|probability|proba|scores?)")
TOP_ONLY = (
    "If the model gives only an answer and its confidence, call those columns `predicted` and "
    "`confidence`, or name them in inputs.columns.predicted and inputs.columns.confidence."
)


def is_stated(names: Collection[str]) -> bool:
    """Whether the columns are an answer and a confidence. Any scores come first."""
    return "predicted" in names and "confidence" in names and not any(map(is_score, names))


def one_hot_columns(names: Sequence[str]) -> list[str]:
    """One label_<class> column for each class that has a score, in place of a label column."""
    classes = {column_key(m[2]) for name in names if (m := SCORE_COLUMN.fullmatch(name)) and m[2]}
    found = [name for name in names if name.removeprefix(ONE_HOT_PREFIX) in classes - {name}]
    return found if len(found) == len(classes) > 1 and "label" not in names else []


@dataclass(frozen=True)
class Wanted:
    path: Path
    required: Sequence[str]
    names: Columns
    usual: Reading

    @property
    def _is_npz(self) -> bool:
        return self.path.suffix.lower() == ".npz"

    def standard(self, header: Sequence[str]) -> list[str]:
        columns = self.usual.columns_for(header, self.names)
        names = [columns.standard(cell) for cell in header]
        if self._is_npz and "label" not in names and not columns.label:
            return ["label" if name == "labels" else name for name in names]
        return names

    def _missing(self, names: Sequence[str]) -> list[str]:
        present = {*names, *[SCORES] * any(map(is_score, names))}
        present |= {"label"} if one_hot_columns(names) else set()
        required = [SCORES if name == ANSWERS else name for name in self.required]
        if ANSWERS in self.required and is_stated(names):
            present |= {SCORES, *["label"] * ("correct" in names)}
        needed = dict.fromkeys([*required, *self.names.renames.values()])
        return [name for name in needed if name not in present]

    def is_header(self, row: Sequence[str]) -> bool:
        names = self.standard(row)
        if self._missing(names):
            return False
        for kind in KINDS:
            limits.check_shape(0, sum(name.startswith(f"{kind}_") for name in names), self.path)
        return True

    def name_arrays(self, keys: list[str]) -> list[str]:
        if not self.is_header(keys):
            raise self.lacking(keys)
        return self.standard(keys)

    def lacking(self, seen: Sequence[str]) -> InputError:
        if not seen:
            return InputError(f"{self.path} is empty. Give a header and one row an image.")
        names = self.standard(seen)
        missing = self._missing(names) or [SCORES]
        top_only = SCORES in missing and any(map(CONFIDENCE.fullmatch, names))
        top_only |= SCORES in missing and "predicted" in names
        hint = f" {TOP_ONLY}" if top_only and ANSWERS in self.required else ""
        if top_only and not hint:
            hint = " This policy was made from every class's score, and needs them."
        if self._is_npz and SCORES in missing:
            return InputError(
                f"{self.path} holds {listing(seen)}. Name the scores `logits` or `probabilities`, "
                f"or map your own name, as in inputs.columns.logit_prefix=predictions.{hint}"
            )
        if self._is_npz and missing == ["label"] and not self.names.label:
            return InputError(
                f"{self.path} has no `labels`, only {listing(seen)}. Add the true class of each "
                "row, or map your own name, as in inputs.columns.label=label_ids."
            )
        wanted = [getattr(self.names, name, None) or name for name in missing]
        return InputError(
            f"{self.path} has no column {listing(wanted)}; its columns are {listing(seen, 12)}. "
            f"Rename them, or map your own names with inputs.columns.{hint}"
        )
