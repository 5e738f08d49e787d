"""Promotion: the `champion` alias moves only for a reason, and the reason is kept."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion

from demur.errors import InputError
from demur.evaluation.compare import Contender, compare
from demur.reporting.comparison import conclusion
from demur.secrets import redact
from demur.tracking.store import Store, every_page, unless_absent

ALIAS = "champion"
PREVIOUS = "demur.previous_champion"


@dataclass(frozen=True)
class Promotion:
    """`holds` is whether `version` is the champion now."""

    version: str
    holds: bool
    reason: str


def contender(store: Store, run: Run) -> Contender:
    names = ("bundle.json", "predictions.parquet")
    if not {each.path for each in store.client.list_artifacts(run.info.run_id)}.issuperset(names):
        raise InputError(
            f"The files of the run '{run.info.run_name}' are not at "
            f"{redact(run.info.artifact_uri)}, so it cannot be compared."
        )
    with TemporaryDirectory() as scratch:
        folder = store.download(run, Path(scratch), *names)
        return Contender.load(folder, str(run.info.run_name))


def _champion(store: Store) -> ModelVersion | None:
    name = store.config.registered_model
    model = unless_absent(partial(store.client.get_registered_model, name))
    aliases = (model or store.client.create_registered_model(name)).aliases
    return store.client.get_model_version(name, aliases[ALIAS]) if ALIAS in aliases else None


def _register(store: Store, run: Run) -> ModelVersion:
    name, run_id = store.config.registered_model, run.info.run_id
    for version in every_page(partial(store.client.search_model_versions, f"run_id = '{run_id}'")):
        if version.name == name:
            return version
    uri = run.data.tags["demur.model_uri"]
    return store.client.create_model_version(
        name, uri, run_id, model_id=uri.removeprefix("models:/")
    )


def _judge(store: Store, run: Run, champion: ModelVersion | None, allow: bool) -> tuple[bool, str]:
    if not run.data.metrics["budget_met"]:
        return False, "It misses its budget."
    held = champion and unless_absent(partial(store.client.get_run, str(champion.run_id)))
    if champion is None or (held and not held.data.metrics.get("budget_met")):
        return True, "It is the first to meet its budget."
    challenger = contender(store, run)
    try:
        if not held:
            raise InputError("The champion's run was purged, so the two cannot be compared.")
        result = compare(contender(store, held), challenger)
    except InputError as incomparable:
        reason = str(incomparable)
    else:
        reason = " ".join([*result.notes, f"{conclusion(result).removesuffix('.')}."])
        if result.verdict in ("better", "worse"):
            return result.verdict == "better", reason
    advice = (
        "Promoted by --allow-unclear." if allow else "Add --allow-unclear to promote it anyway."
    )
    return allow, f"{reason} {advice}"


def _record(store: Store, version: ModelVersion, event: str) -> None:
    """The tag holds the latest event, and the description all of them."""
    client, name = store.client, version.name
    line = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC: {event}"
    client.set_model_version_tag(name, version.version, "demur.reason", event)
    client.update_model_version(
        name, version.version, f"{line}\n\n{version.description or ''}"[:4000]
    )


def promote(store: Store, run: Run, allow_unclear: bool) -> Promotion:
    if "demur.test_set" not in run.data.tags:
        raise InputError(
            f"The run '{run.info.run_name}' was scored on validation alone. Set score.split to "
            "test and run `dvc repro` before you promote it."
        )
    champion = _champion(store)
    if champion and champion.run_id == run.info.run_id:
        return Promotion(str(champion.version), True, "It was the champion already.")
    moves, reason = _judge(store, run, champion, allow_unclear)
    version = _register(store, run)
    _record(store, version, f"{'Promoted' if moves else 'Not promoted'}. {reason}")
    if moves:
        if champion:
            store.client.set_model_version_tag(
                version.name, version.version, PREVIOUS, champion.version
            )
        store.client.set_registered_model_alias(version.name, ALIAS, version.version)
    return Promotion(str(version.version), moves, reason)


def roll_back(store: Store) -> Promotion:
    champion = _champion(store)
    if champion is None or PREVIOUS not in champion.tags:
        raise InputError(f"The model {store.config.registered_model!r} has no earlier champion.")
    earlier = store.client.get_model_version(champion.name, champion.tags[PREVIOUS])
    reason = f"Rolled back from version {champion.version} to version {earlier.version}."
    store.client.set_registered_model_alias(earlier.name, ALIAS, earlier.version)
    for version in (champion, earlier):
        _record(store, version, reason)
    return Promotion(str(earlier.version), True, reason)
