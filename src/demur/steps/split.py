"""The split step: calibration, validation and test, with no receipt on two sides."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.errors import InputError, listing
from demur.evaluation.outputs import Count, SplitSummary
from demur.files import write_json
from demur.inputs.cells import encoded
from demur.inputs.dataset import UNLABELLED_FOLDER, Dataset, categories, codes, write_dataset
from demur.inputs.table import flags
from demur.policy.wrong import UNLABELLED
from demur.serving.reading import column_key
from demur.statistics.arrays import Ints, sum_by
from demur.statistics.blocks import Subset, spans
from demur.statistics.splitting import SIDE_SPELLINGS, SIDES, TRAINING, linked, sides
from demur.statistics.stated import paired, unpaired
from demur.steps.config import SplitConfig

# Beside the SIDES: trained on; unlabelled and tied to another side; unlabelled and used.
LEFT_OUT, ELSEWHERE, WORK_ONLY = range(len(SIDES), len(SIDES) + 3)
VALIDATION, TEST = SIDES.index("validation"), SIDES.index("test")
SIDE_NAMES = {
    **{name: SIDES.index(side) for name, side in SIDE_SPELLINGS.items()},
    **dict.fromkeys(TRAINING, LEFT_OUT),
}


def named_column(rows: Any, name: str, key: str) -> Any:
    """A column of the user's, which the config `key` has asked for."""
    own = [column for column in rows.column_names if column[0] != "_"]
    if column_key(name) not in own:
        raise InputError(f"{key} names {name!r}, but the data's columns are {listing(own, 20)}.")
    return rows[column_key(name)]


def _disagreement(rows: Any, within: Ints, value: Ints) -> tuple[Any, Any] | None:
    """The first two rows that share a code in `within` but differ in `value`."""
    first = np.full(within.max() + 1, len(within))
    np.minimum.at(first, within, np.arange(len(within)))
    differs = value != value[first[within]]
    if not differs.any():
        return None
    row = int(differs.argmax())
    return tuple(rows.take([first[within[row]], row]).to_pylist())


def _groups(rows: Any, receipt: Ints, name: str) -> Any:
    group = named_column(rows, name, "split.group")
    if column_key(name) == "receipt_id":
        return group
    empty = flags(pc.equal(group, ""))
    if empty.any():
        raise InputError(f"Row {rows['_row'][empty.argmax()]}: {name} is empty. Fill it in.")
    if pair := _disagreement(rows, receipt, codes(group)):
        a, b = pair
        raise InputError(
            f"Rows {a['_row']} and {b['_row']}: the receipt {a['receipt_id']!r} has the {name} "
            f"{a[column_key(name)]!r} and {b[column_key(name)]!r}. A receipt needs one group."
        )
    return group


def _with_copies(rows: Any, group: Any) -> Any:
    """Groups that share an image become one, under the first of their names."""
    if "_digest" not in rows.column_names:
        return group
    named = categories(group)
    joined = linked(named.codes, codes(rows["_digest"])).tolist()
    first: dict[int, str] = {}
    for code, name in zip(joined, named.names, strict=True):
        first[code] = min(first.get(code, name), name)
    return pa.chunked_array([pa.array([first[code] for code in joined]).take(named.codes)])


def _own_sides(rows: Any) -> Ints:
    given = categories(rows["split"])
    for code, name in enumerate(given.names):
        if name.casefold() not in SIDE_NAMES:
            raise InputError(
                f"Row {rows['_row'][(given.codes == code).argmax()]}: split is {name!r}. "
                "Write calibration, validation, test or train on every row, or drop the column."
            )
    return np.array([SIDE_NAMES[name.casefold()] for name in given.names])[given.codes]


def _refuse_leak(rows: Any, within: Any, side: Ints, what: str) -> None:
    if len(rows) and (pair := _disagreement(rows, codes(within), side)):
        a, b = pair
        raise InputError(
            f"The split column leaks: rows {a['_row']} and {b['_row']} (receipts "
            f"{a['receipt_id']!r} and {b['receipt_id']!r}) share {what}, but are in {a['split']} "
            f"and {b['split']}. Put them on one side, or drop the column."
        )


def _count(receipt: Ints) -> Count:
    return Count(int(np.count_nonzero(np.bincount(receipt))), len(receipt))


def _assigned(rows: Any, config: SplitConfig, notes: list[str]) -> tuple[Ints, Any, Ints]:
    """The side, the cluster and the receipt of each labelled row."""
    ids = rows["receipt_id"]
    receipt, distinct_ids = encoded(ids)
    cluster = _with_copies(rows, _groups(rows, receipt, config.group))
    copies = _with_copies(rows, ids)
    if copies is not ids and (renamed := pc.unique(ids.filter(pc.not_equal(copies, ids)))):
        notes.append(
            f"Identical images stand under different receipt ids: {len(renamed):,} receipts, such "
            f"as {listing(renamed.to_pylist(), 3)}, repeat another's and stay on its side."
        )
    if "split" in rows.column_names:
        side = _own_sides(rows)
        _refuse_leak(rows, rows["receipt_id"], side, "a receipt")
        _refuse_leak(rows, copies, side, "an identical image")
        used = side != LEFT_OUT
        _refuse_leak(rows.filter(used), cluster.filter(used), side[used], f"a {config.group}")
        notes.append("The data's own split column was used.")
    else:
        code, names = (receipt, distinct_ids) if cluster.equals(ids) else encoded(cluster)
        side = sides(names.to_pylist(), config.salt, config.calibration, config.validation)[code]
    if "_trained" in rows.column_names:
        same = codes(copies)
        side[(sum_by(same, flags(rows["_trained"])) > 0)[same]] = LEFT_OUT
    return side, cluster, receipt


def _beside_validation(
    rows: Any, side: Ints, cluster: Any, config: SplitConfig
) -> tuple[Ints, Any]:
    """The side and the cluster of each unlabelled row, which follow the labelled ones in `rows`.

    They join validation, unless they share a group or a picture with another side.
    """
    ids, first = rows["receipt_id"], len(side)
    joined = _with_copies(rows, _groups(rows, codes(ids), config.group))
    code, copies = codes(joined), codes(_with_copies(rows, ids))
    trained = np.r_[side == LEFT_OUT, np.zeros(len(rows) - first, np.bool_)]
    if "_trained" in rows.column_names:
        trained |= flags(rows["_trained"])
    if "split" in rows.column_names:
        trained |= flags(pc.is_in(pc.utf8_lower(rows["split"]), pa.array(TRAINING)))
    own = np.full(len(rows), VALIDATION)
    if column_key(config.group) != "receipt_id":
        # Most large groups have labels on another side, so small ones must stay out as often.
        groups = categories(joined)
        drawn = sides(groups.names, config.salt, config.calibration, config.validation)[
            groups.codes
        ]
        own[(drawn != VALIDATION) & ~np.isin(code, code[:first][side == VALIDATION])] = ELSEWHERE
    own[np.isin(code, code[:first][(side != VALIDATION) & (side != LEFT_OUT)])] = ELSEWHERE
    own[np.isin(copies, copies[trained])] = LEFT_OUT
    # A group that validation has keeps the name that it has there.
    earliest = np.unique(code, return_index=True)[1]
    names = pa.chunked_array([*cluster.chunks, *joined[first:].cast(cluster.type).chunks])
    return own[first:], names.take(earliest[code[first:]])


def _without_test_classes(data: Dataset, tested: Ints) -> Dataset:
    """Where classes are read off the study, none may reach the bundle by a test label alone."""
    signature, labels = data.signature, data.labels
    if not signature.stated or signature.has_fields:
        return data
    answers, names = unpaired(data.scores), np.array(signature.label_names, object)
    others = np.delete(labels, tested)
    met = np.isin(names, [*filter(None, (signature.label_map or {}).values())])
    met[answers.predicted] = met[others[others != UNLABELLED]] = True
    met[len(signature.classes) :] = False
    if met.sum() == len(signature.classes):
        return data
    place = np.append(np.argsort(np.argsort(~met, kind="stable")), UNLABELLED)
    rows = data.rows.set_column(
        data.rows.column_names.index("_label"), "_label", pa.array(place[labels].astype(np.int32))
    )
    scores = paired(replace(answers, predicted=place[answers.predicted]))
    return Dataset(scores, rows, replace(signature, classes=[*names[met]], lacking=(*names[~met],)))


def split(data: Dataset, config: SplitConfig, out: Path) -> SplitSummary:
    """Unlabelled receipts play no part in where the labelled ones go."""
    blank, notes = data.labels == UNLABELLED, list[str]()
    place = np.argsort(blank, kind="stable")
    rows, labelled = data.rows.take(place) if blank.any() else data.rows, int((~blank).sum())
    side, cluster, receipt = _assigned(rows[:labelled], config, notes)
    if blank.any():
        more, more_clusters = _beside_validation(rows, side, cluster, config)
        side = np.r_[side, np.where(more == VALIDATION, WORK_ONLY, more)]
        cluster = pa.chunked_array([*cluster.chunks, *more_clusters.chunks])
        receipt = codes(rows["receipt_id"])
    counts = {name: _count(receipt[side == index]) for index, name in enumerate(SIDES)}
    trained, elsewhere, work = (
        _count(receipt[side == s]) for s in (LEFT_OUT, ELSEWHERE, WORK_ONLY)
    )
    if trained.receipts:
        notes.append(
            f"{trained.receipts:,} receipts ({trained.images:,} images) that the model was trained "
            "on were left out."
        )
    if elsewhere.receipts:
        notes.append(
            f"{elsewhere.receipts:,} unlabelled receipts belong by their group or a picture to "
            "the calibration or test split, and were left out."
        )
    if (kept := _without_test_classes(data, place[side == TEST])) is not data:
        data, rows = kept, kept.rows.take(place)
    internal = [name for name in ("_digest", "_trained") if name in rows.column_names]
    rows = rows.drop_columns(internal).append_column("_cluster", cluster)
    for name in SIDES:
        if not counts[name].images:
            sizes = ", ".join(f"{count.receipts:,} {side}" for side, count in counts.items())
            raise InputError(
                f"The {name} split is empty (receipts: {sizes}, {trained.receipts:,} trained on). "
                "Add receipts that the model has not seen, or change the split column or shares."
            )
    folders = dict(enumerate(SIDES))
    if work.receipts:
        folders[WORK_ONLY] = f"validation/{UNLABELLED_FOLDER}"
    for index, name in folders.items():
        chosen = np.flatnonzero(side == index)
        part = Subset(data.scores, place[chosen])
        blocks = (part[span] for span in spans(part, 1))
        write_dataset(out / name, blocks, part.dtype, rows.take(chosen), data.signature)
    summary = SplitSummary(counts, trained, config.group, notes, work)
    write_json(out / "summary.json", summary)
    return summary
