"""A file of live predictions, checked against a bundle's contract."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from demur import limits
from demur.errors import InputError
from demur.inputs.formats import JSON_LINES
from demur.inputs.score_columns import Scores, UnevenScores, table_scores
from demur.inputs.stated import arranged_answers
from demur.inputs.table import SCORES, Table, read_table
from demur.serving.bundle import Bundle
from demur.serving.checked import Arranged, Breach, Checked, Fault, Rejection
from demur.serving.contract import Contract
from demur.serving.decisions import Decisions
from demur.serving.reading import DECLARED, FIELDS, Columns, is_score, respellings
from demur.statistics.categories import Categories


def _one_by_one(contract: Contract, table: Table, faults: dict[int, Rejection]) -> Checked:
    """For rows that differ in which scores they hold."""
    used = (*FIELDS, *DECLARED, *contract.measures)
    names = [name for name in table.columns if name in used or is_score(name)]
    rows = zip(*(table.text(name).to_pylist() for name in names), strict=True)
    records = [{n: cell for n, cell in zip(names, row, strict=True) if cell} for row in rows]
    return contract.check_standard(records, faults, table.path)


def _declaration_faults(contract: Contract, table: Table) -> dict[int, Rejection]:
    """Each distinct value is checked once."""
    faults: dict[int, Rejection] = {}
    for name, check in contract.declaration_checks.items():
        values = table.categories(name) if name in table.columns else None
        for value, rows in values.groups() if values else [("", np.arange(len(table)))]:
            try:
                check(value)
            except Breach as breach:
                for row in rows.tolist():
                    faults.setdefault(row, breach.rejection)
    return faults


def _arranged_scores(contract: Contract, scores: Scores, faults: Collection[int]) -> Arranged:
    values = scores.values
    if faults:
        # What a broken row holds is no evidence of what the other rows are.
        values = values.copy()
        values[list(faults)] = np.nan
    return contract.arrange(values, scores.names, scores.kind)


def _by_column(
    contract: Contract, table: Table, arranged: Arranged, faults: dict[int, Rejection]
) -> Checked:
    def texts(name: str) -> list[str] | None:
        return table.text(name).to_numpy().tolist() if name in table.columns else None

    if arranged.misreading:
        raise InputError(f"{table.path}: {arranged.misreading}")
    rejections = arranged.rejections | _declaration_faults(contract, table) | faults
    measures = [name for name in contract.measures if name in table.columns]
    quality = dict(zip(measures, table.numbers_in(measures).T, strict=True))
    receipt_ids, sources, images = map(texts, ("receipt_id", "source", "image"))
    batch = Checked(arranged.scores, rejections, receipt_ids, sources, images)
    if contract.has_fields:
        batch = replace(batch, fields=texts("field"), values=texts("predicted"))
    return contract.complete(batch, quality)


def _matrix(contract: Contract, table: Table) -> Scores | None:
    try:
        scores = table_scores(table, contract.classes) if len(table) else None
    except UnevenScores:
        return None
    # In JSON Lines each record has keys of its own, and an odd one must not sink the rest.
    own_keys = table.path.suffix.lower() in JSON_LINES
    return None if scores and own_keys and np.isnan(scores.values).any() else scores


def decide_file(
    bundle: Bundle, path: Path, names: Columns, scale: float | None = None
) -> tuple[Table, Decisions]:
    """One decision for each row of the file. A row that cannot be read is a reject.

    The file is read by the bundle's own rules, unless `names` or the confidence's `scale` differ.
    """
    contract, stated = bundle.contract, bundle.contract.stated
    table = read_table(path, stated.columns if stated else [SCORES], names, contract.reading)
    faults = {
        row: Rejection(Fault.MALFORMED_RECORD, f"row {table.numbers[row]}: {fault.problem}")
        for row, fault in table.faults.items()
    }
    if stated and len(table):
        own = replace(stated, scale=scale or stated.scale)
        answers = arranged_answers(table, own, contract.classes, confirmed=scale is not None)
        batch = _by_column(contract, table, answers, faults)
    elif scores := _matrix(contract, table):
        batch = _by_column(contract, table, _arranged_scores(contract, scores, faults), faults)
    else:
        batch = _one_by_one(contract, table, faults)
    suspects = {piece.strip() for fault in table.faults.values() for piece in fault.pieces}
    return table, bundle.decide_checked(replace(batch, suspects=frozenset(suspects)))


def spelt_sources(bundle: Bundle, table: Table) -> Categories:
    """Spelt as they were for deciding."""
    given, known = table.categories("source"), bundle.contract.sources
    remedy = "A source is a device or a channel."
    limits.check_limit(len(given.names), limits.SLICE_VALUES, "sources", table.path, remedy)
    usual = respellings(given.names, known) if known else {}
    spelt = [usual.get(name, name) for name in given.names]
    code = {name: code for code, name in enumerate(dict.fromkeys(spelt))}
    return Categories(np.array([code[name] for name in spelt])[given.codes], list(code))
