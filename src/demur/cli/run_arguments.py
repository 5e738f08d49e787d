"""The arguments that name a run or its policy, and the terms on which one is judged."""

import json
import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from demur.errors import InputError, require_extra
from demur.policy.wrong import NONE_OF_THESE
from demur.serving.bundle import Bundle

if TYPE_CHECKING:
    from mlflow.entities import Run

    from demur.evaluation.findings import Findings
    from demur.tracking.store import Store


def _margin(typed: str) -> float:
    margin = float(typed.removesuffix("%")) / (100 if typed.endswith("%") else 1)
    if not 0 <= margin < math.inf:
        raise ArgumentTypeError(f"{typed} is not a number of 0 or more")
    return margin


def add_margin(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--margin",
        type=_margin,
        metavar="AMOUNT",
        help="pass a challenger that is shown to be worse by no more than this: a share of risk, "
        "such as 0.005, or reviews or cost per 100 where those decide",
    )


def _renaming(typed: str) -> tuple[str, str]:
    old, _, new = typed.partition("=")
    if not (old and new):
        raise ArgumentTypeError(f"{typed} is not OLD=NEW, such as date=other")
    return old, NONE_OF_THESE if new == "null" else new


def add_label_map(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--label-map",
        type=_renaming,
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="count the class or field OLD as NEW in every run; repeat it for more. OLD=null "
        "leaves a field out",
    )


@contextmanager
def logged_run(reference: str) -> Iterator[tuple["Store", "Run"]]:
    """For a reference that is no path. Its store stays open meanwhile."""
    found = False
    try:
        require_extra("workflow", "mlflow")
        from demur.pipeline.stage import tracking_config
        from demur.tracking.store import open_store

        with open_store(tracking_config()) as store:
            run, found = store.run(reference), True
            yield store, run
    except InputError as error:
        if found or reference.startswith(("@", "models:/")):
            raise
        raise InputError(f"There is no file or folder {reference}, nor a run. {error}") from None


def load_run(reference: str) -> "Findings":
    from demur.evaluation.findings import Findings
    from demur.pipeline.freshness import require_fresh

    if (folder := Path(reference)).exists():
        require_fresh(folder)
        return Findings.to_compare(folder, reference)
    with logged_run(reference) as (store, run):
        return store.findings(run)


@dataclass(frozen=True)
class NamedPolicy:
    """`run_id` is None for a policy from a file. `model` is where its model folder may be.

    `version` is the registered one that an alias such as @champion stood for.
    """

    name: str
    bundle: Bundle
    run_id: str | None = None
    model: Path | None = None
    version: str | None = None


def load_policy(reference: str, *, with_model: bool = False) -> NamedPolicy:
    """`with_model` also fetches the model folder that the store keeps, if it keeps one."""
    if (path := Path(reference)).exists() or path.suffix.lower() == ".json":
        file = path / "bundle.json" if path.is_dir() else path
        bundle, inputs, model = Bundle.load(file), file.parent / "config/inputs.json", None
        if inputs.is_file():
            model = file.parent / ".." / json.loads(inputs.read_bytes())["model"]
        return NamedPolicy(reference, bundle, model=model)
    with logged_run(reference) as (store, run):
        from demur.tracking.classifiers import fetch

        bundle = store.bundle(run)
        stored = fetch(store, run.data.tags["model_hash"]) if with_model else None
        model = stored or Path(run.data.params["inputs.model"])
        version = store.named_version(reference)
        number = str(version.version) if version and version.run_id == run.info.run_id else None
        return NamedPolicy(reference, bundle, run.info.run_id, model, number)
