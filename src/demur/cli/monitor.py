"""Check live decisions against a policy's budget and validation figures.

Give the folders that `demur decide --out` wrote, oldest first, to watch them over time with their
collected answers. Or give one file of predictions, whose `label` column is filled in for the spot
checks. Exits 1 on an alarm.
"""

import glob
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from demur.cli.record_arguments import add_record_arguments, decide_records
from demur.cli.run_arguments import NamedPolicy, load_policy, logged_run
from demur.errors import InputError
from demur.files import write_json, write_text
from demur.live.monitor.watches import TOLERATED_SHARE

EXAMPLE = """demur monitor @champion batches/*
  demur monitor results/bundle.json results/records.parquet --json monitor.json"""
USUAL_FOLDER = Path("batches")  # the first `decide --out` makes it
WILD = re.compile(r"[*?[]")


def add_arguments(parser: ArgumentParser) -> None:
    add_record_arguments(parser, "batch folders, or one table or .npz of predictions")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the findings as JSON")
    parser.add_argument(
        "--html",
        type=Path,
        default=Path("monitoring.html"),
        metavar="FILE",
        help="the page with the trends of batch folders (default: %(default)s)",
    )
    parser.add_argument(
        "--tolerate",
        type=float,
        default=TOLERATED_SHARE,
        metavar="SHARE",
        help="the share of rejects, or of new sources, that raises no alarm (default: %(default)s)",
    )


def _may_match_nothing(path: Path) -> bool:
    """A shell leaves `batches/*` as it is where nothing matches, and Windows always does."""
    return not path.exists() and (path == USUAL_FOLDER or bool(WILD.search(str(path))))


def _matches(pattern: Path) -> list[Path]:
    if not (found := sorted(map(Path, glob.glob(str(pattern))))):
        folder = next(each for each in (pattern, *pattern.parents) if not WILD.search(str(each)))
        absent = f", since the folder {folder} does not exist" * (not folder.exists())
        print(f"Nothing matches '{pattern}'{absent}.")
    return found


def _paths(arguments: Namespace) -> list[Path] | None:
    """The batches that were named, or None for a file of predictions."""
    first = arguments.records
    settings = [w for w in arguments.overrides if "=" in w and not Path(w).exists()]
    paths = [first, *(Path(word) for word in arguments.overrides if word not in settings)]
    over_time = any(path.is_dir() or _may_match_nothing(path) for path in paths)
    for path in paths if over_time else [first]:
        if not (path.exists() or _may_match_nothing(path)):
            raise InputError(f"{path} does not exist. Check the path.")
    if not over_time:
        return None
    if settings:
        raise InputError(
            f"Batch folders are decided already, so {settings[0]} cannot apply to them."
        )
    return [
        each for path in paths for each in (_matches(path) if _may_match_nothing(path) else [path])
    ]


def _over_time(policy: NamedPolicy, paths: list[Path], arguments: Namespace) -> bool:
    from demur.live.monitor.overview import overview
    from demur.reporting.trends import as_data, summary
    from demur.reporting.trends_page import page

    seen = overview(policy.bundle, paths, arguments.tolerate)
    write_text(arguments.html, html := page(seen, policy.name))
    print(f"{summary(seen)}\n\nTrends: {arguments.html}", flush=True)
    if arguments.json:
        write_json(arguments.json, as_data(seen))
    if policy.run_id and seen.trends:
        from demur.tracking.monitoring import log_trends

        with logged_run(policy.run_id) as (store, logged):
            print(log_trends(store, logged, seen.trends, html))
    return not (seen.trends and seen.trends.alarms)


def run(arguments: Namespace) -> bool:
    from demur.live.monitor.one_batch import live_batch, monitor
    from demur.reporting.monitoring import as_data, summary

    if not 0 <= arguments.tolerate <= 1:
        raise InputError(f"--tolerate is {arguments.tolerate}. Give a share from 0 to 1.")
    policy = load_policy(arguments.bundle)
    if (paths := _paths(arguments)) is not None:
        return _over_time(policy, paths, arguments)
    bundle, table, decisions = decide_records(policy.bundle, arguments)
    result = monitor(bundle, live_batch(bundle, table, decisions), arguments.tolerate)
    print(summary(result))
    if arguments.json:
        write_json(arguments.json, as_data(result))
    return not result.verdict.alarms
