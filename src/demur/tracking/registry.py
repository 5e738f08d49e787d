"""The registry records what the gate rules: the `champion` alias, and the reason for it."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion

from demur.errors import InputError
from demur.evaluation.compare import challenge
from demur.evaluation.findings import Findings
from demur.evaluation.gate import Terms, fitness
from demur.evaluation.pairing import Incomparable
from demur.reporting.comparison import promotion_reason
from demur.reporting.text import markdown
from demur.tracking import classifiers
from demur.tracking.history import COMMIT_TAG, commit_holding
from demur.tracking.store import Store, every_page, unless_absent

ALIAS = "champion"
REASON, PREVIOUS, REPLACES = "demur.reason", "demur.previous_champion", "demur.replaces"
# A reason is written before the alias moves, in words that stay true if demur is killed then.
PROMOTING, ROLLING_BACK = "About to be promoted", "About to roll back"
DONE = {PROMOTING: "Promoted", ROLLING_BACK: "Rolled back"}
HASHES = ("data_hash", "model_hash")
NO_COMMIT = "none yet"


@dataclass(frozen=True)
class Promotion:
    """`holds` is whether `version` is the champion now."""

    version: str
    holds: bool
    reason: str
    notes: list[str] = field(default_factory=list)


def version_of(store: Store, run: Run) -> ModelVersion | None:
    search = partial(store.client.search_model_versions, f"run_id = '{run.info.run_id}'")
    return next((v for v in every_page(search) if v.name == store.config.registered_model), None)


def _register(store: Store, run: Run) -> ModelVersion:
    name, uri = store.config.registered_model, run.data.tags["demur.model_uri"]
    model_id = uri.removeprefix("models:/")
    if not unless_absent(store.client.get_logged_model, model_id):
        raise InputError(
            f"The model of the run '{run.info.run_name}' was deleted. Delete the run too, and log "
            "its result again with `dvc repro -sf track`."
        )
    if not unless_absent(store.client.get_registered_model, name):
        store.client.create_registered_model(name)
    version = store.client.create_model_version(name, uri, run.info.run_id, model_id=model_id)
    # The model's own page reads this tag, and says "Not registered" without it.
    listed = json.dumps([{"name": name, "version": version.version}])
    store.client.set_logged_model_tags(model_id, {"mlflow.modelVersions": listed})
    return version


def _findings(store: Store, champion: ModelVersion | None) -> Findings | None:
    if champion is None:
        return None
    if not (run := store.run_of(champion)):
        raise Incomparable("The champion's run was purged, so the two cannot be compared.")
    return store.findings(run)


def _tag(store: Store, version: ModelVersion, tags: dict[str, str]) -> None:
    for key, value in tags.items():
        store.client.set_model_version_tag(version.name, version.version, key, value[:5000])


def _note(store: Store, version: ModelVersion, event: str) -> None:
    """The description holds every event, the latest first."""
    earlier = store.client.get_model_version(version.name, version.version).description or ""
    line = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC: {markdown(event)}"
    store.client.update_model_version(version.name, version.version, f"{line}\n\n{earlier}"[:4000])


def _record(store: Store, version: ModelVersion, reason: str) -> None:
    _note(store, version, reason)
    _tag(store, version, {REASON: reason})


def _complete_move(store: Store) -> str | None:
    """Record the alias's last move as made, unless that is done. Return what was recorded."""
    if not (champion := store.aliased(ALIAS)):
        return None
    reason, replaced = champion.tags.get(REASON, ""), champion.tags.get(REPLACES)
    if not (move := next(filter(reason.startswith, DONE), None)):
        return None
    reason = reason.replace(move, DONE[move], 1)
    if replaced and move == PROMOTING:
        _tag(store, champion, {PREVIOUS: replaced})
    elif replaced and (dropped := store.version(replaced)):
        _record(store, dropped, reason)
    history = (champion.description or "").replace(move, DONE[move], 1)  # the latest comes first
    store.client.update_model_version(champion.name, champion.version, history)
    _tag(store, champion, {REASON: reason})
    return reason


def _move(store: Store, old: ModelVersion | None, new: ModelVersion, reason: str) -> str:
    _tag(store, new, {REPLACES: str(old.version) if old else ""})
    _record(store, new, reason)
    store.client.set_registered_model_alias(new.name, ALIAS, new.version)
    return _complete_move(store) or reason


def _describe(store: Store, version: ModelVersion, run: Run) -> list[str]:
    """Say what the version was made from, when that is first known or its commit has changed."""
    tags, known = run.data.tags, version.tags.get("demur.commit")
    commit = commit_holding(tags["demur.result"]) or known or NO_COMMIT
    data, hashes = run.data.params["inputs.receipts"], {k: tags[k] for k in HASHES}
    if commit != known:
        _tag(store, version, {"demur.commit": commit, "demur.data": data, **hashes})
        _note(
            store,
            version,
            f"Commit that holds this result: {commit}. Data: {data} ({hashes['data_hash']}). "
            f"Model: {run.data.params['model']} ({hashes['model_hash']}).",
        )
    if commit == NO_COMMIT:
        return ["No commit holds this result yet. Commit it and promote again to record that."]
    store.client.set_tag(run.info.run_id, COMMIT_TAG, commit)
    return []


def _keep_classifier(
    store: Store, version: ModelVersion, run: Run, folder: Path | None
) -> list[str]:
    try:
        if kept := classifiers.keep(store, run, folder):
            _tag(store, version, {"demur.classifier": kept.model_uri})
    except InputError as error:
        return [
            f"The model folder was not stored, so `demur decide` will need --model. {error} "
            f"To store it, run: demur promote @{ALIAS} --model DIR"
        ]
    return []


def _loading_notes(store: Store) -> list[str]:
    """MLflow reads a local model's path as if it were a URI."""
    if unquote(folder := str(store.address.artifacts)) == folder:
        return []
    return [
        f"MLflow cannot load a model straight from {folder}, because of the % in that path. "
        "demur's own commands work. To serve it, first copy it out with `mlflow artifacts "
        "download`, or move the project."
    ]


def promote(store: Store, run: Run, terms: Terms, model: Path | None = None) -> Promotion:
    if "demur.test_set" not in run.data.tags:
        raise InputError(
            f"The run '{run.info.run_name}' was scored on validation alone. Set score.split to "
            "test and run `dvc repro` before you promote it."
        )
    if deleted := store.deletion(run):
        raise InputError(deleted)
    _complete_move(store)
    champion = store.aliased(ALIAS)
    if champion and champion.run_id == run.info.run_id:
        notes = _keep_classifier(store, champion, run, model) + _describe(store, champion, run)
        return Promotion(str(champion.version), True, "It was the champion already.", notes)
    ruled = challenge(partial(_findings, store, champion), store.findings(run), terms)
    reason = promotion_reason(ruled, str(champion.version) if champion else None)
    version = version_of(store, run) or _register(store, run)
    notes = _describe(store, version, run)
    if not ruled.ruling.promotes:
        _record(store, version, f"Not promoted. {reason}")
        return Promotion(str(version.version), False, reason)
    notes += _keep_classifier(store, version, run, model) + _loading_notes(store)
    _tag(store, version, {"demur.forced": "true"} if not fitness(ruled.challenger).fit else {})
    _move(store, champion, version, f"{PROMOTING}. {reason}")
    return Promotion(str(version.version), True, reason, notes)


def roll_back(store: Store) -> Promotion:
    completed = _complete_move(store) or ""
    if not (champion := store.aliased(ALIAS)):
        raise store.no_version(ALIAS)
    if completed.startswith(DONE[ROLLING_BACK]):
        note = "That rollback had been cut off, and is complete. Repeat it to go further back."
        return Promotion(str(champion.version), True, completed, [note])
    if not (number := champion.tags.get(PREVIOUS)):
        raise InputError(f"The model {champion.name!r} has no earlier champion.")
    if not ((earlier := store.version(number)) and (run := store.run_of(earlier))):
        raise InputError(
            f"The earlier champion is version {number}, but "
            f"{'its run was purged' if earlier else 'it was deleted'}. Version {champion.version} "
            "stays the champion. To choose another, run `demur promote RUN`."
        )
    store.bundle(run)  # refuses a run whose files are gone
    reason = f"{ROLLING_BACK} from version {champion.version} to version {number}."
    return Promotion(number, True, _move(store, champion, earlier, reason))
