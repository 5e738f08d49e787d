"""The account of some batches, as sentences and tables."""

from collections.abc import Iterator

from demur.errors import listing
from demur.live.monitor.totals import Account, Entry, Reviewer
from demur.reporting.grid import Grid, Row
from demur.reporting.text import Words, counted, shown, with_interval

WORK = ("receipts", "reviews done", "work saved", "backlog")
MOST_LISTED = 31


def _wrong(entry: Entry) -> str:
    if not (through := entry.through).wrong:
        return "unknown"
    caveats = ["not rechecked"] * bool(through.unrechecked) + ["of a part"] * bool(through.unknown)
    return ", ".join([with_interval(through.wrong, ",.0f"), *caveats])


def versions(account: Account) -> Grid:
    rows = []
    for each in [account.total] * (len(account.by_version) != 1) + account.by_version:
        work = each.work
        saved = f"{work.saved:,} ({work.saved / max(work.units, 1):.0%})"
        counts = (f"{count:,}" for count in (each.batches, work.receipts, work.reviews_done))
        rows.append([shown(each.name), *counts, saved, f"{work.pending:,}", _wrong(each)])
    return Grid.of(["decided by", "batches", *WORK, "wrong answers that got through"], rows)


def batches(account: Account) -> Grid:
    rows = []
    for each in account.by_batch:
        work = each.work
        counts = (work.receipts, work.reviews_done, work.saved, work.pending, work.rechecks_pending)
        rows.append(Row(shown(each.batch), [shown(each.version), *(f"{n:,}" for n in counts)]))
    return Grid(["batch", "decided by", *WORK, "rechecks waiting"], rows)


def backlog(account: Account) -> Grid:
    """The latest batches in which something waits."""
    every = batches(account)
    pairs = zip(every.rows, (each.work for each in account.by_batch), strict=True)
    rows = [row for row, work in pairs if work.pending or work.rechecks_pending]
    return Grid(every.headings, rows[-MOST_LISTED:], left_out=len(rows[:-MOST_LISTED]))


def _reviewer(each: Reviewer) -> list[str]:
    name = "(all)" if each.name is None else shown(each.name) if each.name else "(unnamed)"
    shares = (f"{each.overturned / n:.1%}" if n else "" for n in (each.rechecked, each.answers))
    return [name, *(f"{n:,}" for n in (each.answers, each.rechecked, each.overturned)), *shares]


def reviewers(account: Account) -> Grid:
    """It has no rows until something has been rechecked."""
    counts = ("first answers in the sample", "rechecked", "overturned")
    shown_ones = account.reviewers if account.reviewers[0].rechecked else []
    return Grid.of(
        ["reviewer", *counts, "of those rechecked", "of all"], map(_reviewer, shown_ones)
    )


def _work_notes(account: Account, words: Words) -> Iterator[str]:
    total, work, unit = account.total, account.total.work, words.unit(account.total.unit or "unit")
    if total.unit is None:
        each = ", ".join(
            f"{shown(v.name)} by {words.unit(v.unit or '')}" for v in account.by_version
        )
        yield f"The versions count in different units ({each}), and the first row adds them up."
    elif unit != "receipt":
        yield f"All but the receipts count {unit}s, of which there were {work.units:,}."
    if work.overflow:
        yield (
            f"The work saved includes {counted(work.overflow, unit)} of overflow, which took the "
            "model's answer for want of capacity. No error budget covers those."
        )
    if work.unsure:
        yield f"The backlog includes {counted(work.unsure, unit)} answered 'unsure'."
    if work.rechecks_done:
        yield f"People also gave {counted(work.rechecks_done, 'second opinion')}."
    if work.to_settle:
        where = listing(each.batch for each in account.by_batch if each.work.to_settle)
        yield (
            f"Two reviewers differ on {counted(work.to_settle, words.row)}, in {where}. Settle "
            "that with `demur collect --correct`."
        )


def _wrong_notes(account: Account, words: Words) -> Iterator[str]:
    through, unit = account.total.through, words.unit(account.total.unit or "unit")
    if through.checked:
        yield (
            "The wrong answers that got through are the model's, among the work saved. They are "
            f"estimated from {counted(through.checked, unit)} of the fair sample, with a 95% "
            "interval. Reviewers' own errors come on top."
        )
    if through.unrechecked:
        yield (
            f"That estimate rests on {counted(through.unrechecked, f'wrong {unit}')} that nobody "
            "has rechecked, so it is too high if reviewers err. Have each batch's recheck.csv "
            "answered, and collect it."
        )
    if through.assumed:
        yield (
            f"For {counted(through.assumed, unit)} of the work saved, the batch has no answered "
            "sample to go by. The estimate takes those to be like the equally doubtful ones in "
            "their version's sample."
        )
    if through.unknown:
        yield (
            f"Nothing shows how much is wrong in {counted(through.unknown, unit)} of the work "
            "saved, since their version has no answered sample that is as doubtful."
        )


def account_notes(account: Account, words: Words) -> list[str]:
    return [*_wrong_notes(account, words), *_work_notes(account, words)] if account.by_batch else []


def account_text(account: Account, words: Words) -> list[str]:
    """Blocks for a terminal."""
    if not account.by_batch:
        return []
    said = "\n".join(account_notes(account, words))
    waiting = backlog(account)
    earlier = f" (the page has {waiting.left_out:,} earlier batches too)" * bool(waiting.left_out)
    titled = {f"Still waiting{earlier}": waiting, "Second opinions": reviewers(account)}
    more = [f"{title}:\n{grid.as_text()}" for title, grid in titled.items() if grid.rows]
    return [f"The account:\n{versions(account).as_text()}\n{said}".rstrip(), *more]
