"""Bring a project made by `demur init` up to the installed demur.

It updates stages/, conf/, dvc.yaml and the pin in demur.lock, shows each change, and keeps your
edits. Exits 1 when a file is left for you to merge.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from demur.files import clear_scratch

EXAMPLE = "demur upgrade && dvc repro"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, nargs="?", metavar="DIR", help="default: this folder")
    parser.add_argument("--dry-run", action="store_true", help="show the changes, and make none")


def run(arguments: Namespace) -> bool:
    from demur.pipeline.upgrade import SUFFIX, apply, plan, remove_library_link

    upgrade = plan(project := arguments.folder or Path.cwd())
    for change in upgrade.changes:
        print(change.diff, end="\n\n")
    if upgrade.before == upgrade.after:
        print(f"The project is already pinned to this {upgrade.after}.")
    elif arguments.dry_run:
        print(f"Nothing was changed. This would move from {upgrade.before} to {upgrade.after}.")
    else:
        apply(project, upgrade)
        print(f"Moved from {upgrade.before} to {upgrade.after}. Run `dvc repro`, and commit.")
    if not arguments.dry_run:
        remove_library_link(project, upgrade)
        for folder in ("", ".dvc", "data/demo", "conf", "stages"):
            clear_scratch(project / folder, deep=folder in ("conf", "stages"))
    for name in upgrade.unmerged:
        print(
            f"Your {name} is kept as it is, since the upgrade clashes with your edits to it or to "
            f"a file that goes with it. demur's version goes to {name}{SUFFIX}: merge it into "
            "yours, and then delete it."
        )
    for name in upgrade.retired:
        print(
            f"demur no longer uses {name}, since stages/score.py does its work. Once dvc.yaml is "
            "merged, move any edit of yours there, and delete it."
        )
    return not (upgrade.unmerged or upgrade.retired)
