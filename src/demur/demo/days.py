"""Synthetic days of traffic, and answers to their queues, taken from the synthetic truth."""

import csv
from pathlib import Path

from demur.demo.receipts import render
from demur.files import exact_lines, write_text
from demur.statistics.splitting import lottery


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _write(path: Path, rows: list[dict[str, str]]) -> None:
    lines = exact_lines([[*rows[0]], *([*row.values()] for row in rows)])
    write_text(path, "".join(lines))


def render_day(folder: Path, count: int, smudged: str | None) -> None:
    """A receipts folder without labels. They stand beside its manifest, in truth.csv."""
    render(folder, count, f"synthetic-{folder.name}", smudged)
    rows = _rows(manifest := folder / "manifest.csv")
    _write(
        folder / "truth.csv", [{"image": row["image"], "label": row.pop("label")} for row in rows]
    )
    _write(manifest, rows)


def answer_queue(queue: Path, day: Path, wrong: float = 0.0) -> None:
    """In place of the people who would fill it in. They get the share `wrong` of receipts wrong."""
    truth = {row["image"]: row["label"] for row in _rows(day / "truth.csv")}
    rows, classes = _rows(queue), sorted({*truth.values()})
    for row, luck in zip(rows, lottery((r["receipt_id"] for r in rows), queue.name), strict=True):
        slip = 1 + int(luck / wrong * (len(classes) - 1)) if luck < wrong else 0
        row["label"] = classes[(classes.index(truth[row["image"]]) + slip) % len(classes)]
    if rows:
        _write(queue, rows)
