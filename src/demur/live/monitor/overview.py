"""Read the batches once, for the account of them all and the trends of one policy's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from demur.errors import InputError
from demur.live.collect.answers import read_batch
from demur.live.monitor.history import History
from demur.live.monitor.over_time import Trends, trends
from demur.live.monitor.totals import Account, Ledger
from demur.serving.bundle import Bundle


@dataclass(frozen=True)
class Overview:
    """`trends` is None until the policy has decided a batch. Other policies decided `left_out`."""

    bundle: Bundle
    account: Account
    trends: Trends | None
    left_out: list[str]
    passed_over: list[str]


def _is_batch(path: Path) -> bool:
    """One that has lost its batch.json is damaged or unfinished, and must not go unnoticed."""
    return any((path / name).exists() for name in ("batch.json", "decisions.parquet"))


def _opened(paths: Sequence[Path]) -> Iterator[Path]:
    """A folder of batches stands for all that it holds, by name."""
    for path in paths:
        inside = sorted(path.glob("[!.]*")) if path.is_dir() and not _is_batch(path) else []
        yield from inside if any(map(_is_batch, inside)) else [path]


def overview(bundle: Bundle, paths: Sequence[Path], tolerated: float) -> Overview:
    """The batches are taken in the order given."""
    paths, left_out, ledger = [*_opened(paths)], [], Ledger()
    if all(path.is_dir() and not any(path.glob("[!.]*")) for path in paths):
        paths = []
    # Where nothing is a batch, loading the first says what is wrong.
    strays = [path for path in paths if path.exists() and not _is_batch(path)]
    strays = strays if len(strays) < len(paths) else []
    seen: dict[str, Path] = {}
    with TemporaryDirectory() as scratch:
        history = History(bundle, Path(scratch))
        for reviewed in (read_batch(path) for path in paths if path not in strays):
            batch = reviewed.batch
            if first := seen.get(batch.label.id):
                raise InputError(f"{first} and {batch.folder} are the same batch. Give it once.")
            seen[batch.label.id] = batch.folder
            ledger.add(reviewed)
            if batch.bundle.decides_like(bundle):
                history.add(reviewed)
            else:
                left_out.append(str(batch.folder))
        found = trends(history, tolerated) if history.batches else None
    return Overview(bundle, ledger.account(), found, left_out, [*map(str, strays)])
