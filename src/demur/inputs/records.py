"""A file of live predictions, checked against a bundle's contract."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from demur.inputs.arrays import read_arrays
from demur.inputs.dataset import categories
from demur.inputs.predictions import disguised_probabilities
from demur.inputs.table import SCORES, Columns, Table, read_table
from demur.serving.batch import Batch, Breach, Fault, Rejection
from demur.serving.bundle import Bundle
from demur.serving.contract import IMPROPER, Contract
from demur.serving.decisions import Decisions
from demur.serving.scores import look_like_probabilities
from demur.statistics.arrays import Array

NESTED = ("logits", "probabilities")


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _one_by_one(contract: Contract, table: Table) -> Batch:
    """For scores held as a list or mapping in one cell, whose classes can differ by row."""
    columns = {name: table.text(name).to_pylist() for name in table.columns}
    return contract.check_records(
        {
            name: _parsed(cells[row]) if name in NESTED else cells[row]
            for name, cells in columns.items()
            if cells[row]
        }
        for row in range(len(table))
    )


def _declaration_faults(contract: Contract, table: Table) -> dict[int, Rejection]:
    """Each distinct value is checked once."""
    faults: dict[int, Rejection] = {}
    for name, check in contract.declaration_checks.items():
        values = categories(table.text(name)) if name in table.columns else None
        for value, rows in values.groups() if values else [("", np.arange(len(table)))]:
            try:
                check(value)
            except Breach as breach:
                faults = dict.fromkeys(rows.tolist(), breach.rejection) | faults
    return faults


def _by_column(
    contract: Contract, table: Table, kind: str, scores: Array, names: list[str] | None
) -> Batch:
    faults = _declaration_faults(contract, table)
    try:
        logits = contract.arrange(scores, names, kind)
        if kind == "prob":
            faults = (
                dict.fromkeys(np.flatnonzero(np.isnan(logits[:, 0])).tolist(), IMPROPER) | faults
            )
    except Breach as breach:
        logits = np.zeros((len(table), contract.width))
        faults = dict.fromkeys(range(len(table)), breach.rejection) | faults
    receipt_ids, sources, images = (
        table.text(name).to_pylist() if name in table.columns else None
        for name in ("receipt_id", "source", "image")
    )
    measures = [name for name in contract.measures if name in table.columns]
    quality = dict(zip(measures, table.numbers_in(measures).T, strict=True))
    return contract.complete(Batch(logits, faults, receipt_ids, sources, images), quality)


@np.errstate(invalid="ignore")
def decide_file(bundle: Bundle, path: Path, names: Columns) -> tuple[Table, Decisions]:
    """One decision for each row of the file. A row that cannot be read is a reject."""
    contract = bundle.contract
    if path.suffix.lower() == ".npz":
        arrays = read_arrays(path, names)
        table = arrays.table
        classes = None if arrays.scores.shape[1] == 1 else arrays.classes
        batch = _by_column(contract, table, arrays.kind, arrays.scores, classes)
    else:
        table = read_table(path, [SCORES], names)
        kind, named = table.score_columns()
        # In JSON Lines each record has keys of its own, and an odd one must not sink the rest.
        if path.suffix.lower() in (".jsonl", ".ndjson") or not named:
            batch = _one_by_one(contract, table)
        else:
            batch = _by_column(contract, table, kind, table.numbers_in([*named]), [*named.values()])
    for row, fault in table.faults.items():
        detail = f"row {table.numbers[row]}: {fault.problem}"
        batch.rejections[row] = Rejection(Fault.MALFORMED_RECORD, detail)
    if look_like_probabilities(np.delete(batch.logits, list(batch.rejections), axis=0)):
        raise disguised_probabilities(path)
    suspects = {piece.strip() for fault in table.faults.values() for piece in fault.pieces}
    return table, bundle.decide_checked(replace(batch, suspects=frozenset(suspects)))
