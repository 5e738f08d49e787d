"""One complete MLflow run for each distinct result, and a FAILED run for each failed stage."""

import json
import time
from contextlib import suppress
from os import environ
from pathlib import Path

import yaml
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag
from mlflow.tracking.context.registry import resolve_tags

from demur.config_base import flatten
from demur.errors import InputError
from demur.evaluation.findings import Findings
from demur.files import digest
from demur.reporting.text import markdown, shown
from demur.secrets import holds_secret, redact
from demur.source import code_digest
from demur.steps.config import Config, ReportConfig
from demur.steps.results import FORMAT_VERSION, Results
from demur.steps.typed_names import NAMED_KEYS
from demur.tracking.captions import column_tags, description, run_name
from demur.tracking.connection import STORE_ERRORS
from demur.tracking.history import COMMIT_TAG, commit_holding, origin_tags
from demur.tracking.identity import policy_digest
from demur.tracking.identity import workspace_digest as workspace_digest
from demur.tracking.metrics import points
from demur.tracking.model import log_model
from demur.tracking.store import Store
from demur.tracking.view import colour_after
from demur.tracking.writers import WRITER, clear_abandoned, this_writer
from demur.version import __version__

FILES = (
    *("report.html", "summary.txt", "metrics.json", "bundle.json", "predictions.parquet"),
    *("audit.json", "calibration.json", "plan.json", "stress.json", "provenance.json"),
    *("environment.json", "tables", "figures", "plots"),
)
Tags = dict[str, str]


def _origin() -> Tags:
    tags = {"demur.version": __version__, "demur.code": code_digest(), **origin_tags()}
    return tags | ({"dvc.experiment": name} if (name := environ.get("DVC_EXP_NAME")) else {})


def _policy_of(store: Store, run: Run) -> str:
    """demur 0.1.0 hashed a policy in another way, so its stored bundle is read again."""
    tags = run.data.tags
    if "demur.code" not in tags:
        with suppress(InputError, OSError, *STORE_ERRORS):
            return policy_digest(store.bundle(run), tags["model_hash"])
    return str(tags["demur.policy"])


def _looks(store: Store, tags: Tags) -> tuple[int, int]:
    """How many policies this test set has scored, this one included: the model's, and all."""
    runs = store.tagged("demur.test_set", tags["demur.test_set"], everywhere=True)
    seen = {(run.data.tags["model_hash"], _policy_of(store, run)) for run in runs}
    seen.add((tags["model_hash"], tags["demur.policy"]))
    return sum(model == tags["model_hash"] for model, _ in seen), len(seen)


def _log_artifacts(store: Store, run_id: str, results: Results, found: Findings) -> None:
    # Results of earlier versions lack it, as do clones of a project that is not yet upgraded.
    names = [*FILES, *["advice.json"] * (results / "advice.json").is_file()]
    if store.config.log_logits and found.audit.test_set:
        names += ["dump", "splits", "degraded", "records.parquet"]
    elif store.config.log_logits:
        names += ["splits/calibration", "splits/validation", "degraded", "records.parquet"]
    for name in names:
        if (results / name).is_dir():
            store.client.log_artifacts(run_id, str(results / name), name)
        else:
            store.client.log_artifact(run_id, str(results / name))
    store.client.log_text(run_id, redact(Path("params.yaml").read_text("utf-8")), "params.yaml")


def _dataset(found: Findings, path: str) -> DatasetInput:
    counts = {name: vars(count) for name, count in found.split.sides.items()}
    rows = sum(count.images for count in found.split.sides.values())
    data = Dataset(
        name=shown(Path(path).name)[:200],
        digest=found.provenance.data_hash,
        source_type="local",
        source=json.dumps({"uri": path}),
        profile=json.dumps({"num_rows": rows, **counts}),
    )
    return DatasetInput(data, [InputTag("mlflow.data.context", "evaluation")])


def _log(store: Store, results: Results, result: str) -> tuple[str, list[str]]:
    """The new run's id, and what there is to say of it."""
    found = Findings(results.root)
    config = {
        n: json.loads((results / f"config/{n}.json").read_bytes()) for n in Config.model_fields
    }
    provenance, logged = (
        found.provenance,
        list(points(json.loads((results / "metrics.json").read_bytes()), found)),
    )
    hashes = {"model_hash": provenance.model_hash, "data_hash": provenance.data_hash}
    tags = _origin() | hashes | {"demur.format": str(FORMAT_VERSION), "demur.result": result}
    tags["demur.policy"], warnings = policy_digest(found.bundle, provenance.model_hash), []
    if found.audit.test_set:
        tags["demur.test_set"] = found.audit.test_set
        own, everyone = _looks(store, tags)
        logged += [("test_policies.this_model", own, 0), ("test_policies.all_models", everyone, 0)]
        if own > 1:
            tags["test_reuse"] = (
                f"{own} policies of this model ({everyone} across models) have been scored on this "
                "test set. Picking among them by test figures makes those optimistic: sweep with "
                "score.split=validation."
            )
            warnings.append(f"Warning: {tags['test_reuse']}")
    tags[WRITER] = this_writer()
    tags[COMMIT_TAG] = commit_holding(result, 1) or ""
    tags["mlflow.runColor"] = colour_after(store.latest_tags().get("mlflow.runColor"))
    params = {"model": provenance.model_name, **hashes, **flatten(config, whole=NAMED_KEYS)}
    if found.bundle.contract.stated:  # the config's default is a temperature, which it has not
        params["calibrator.method"] = found.calibrated.method
    per_person = results.section(ReportConfig).reviews_per_person
    tags |= column_tags(found) | {"mlflow.note.content": description(found, per_person, warnings)}
    name, now = run_name(found, digest([result, tags["demur.code"]])), int(time.time() * 1000)
    resolved = yaml.safe_dump(config, allow_unicode=True, sort_keys=False)
    # start_run would resume the caller's run, such as the one in MLFLOW_RUN_ID.
    client = store.client
    run = client.create_run(store.experiment_id(), now, resolve_tags(tags), name).info
    try:
        _log_artifacts(store, run.run_id, results, found)
        client.log_text(run.run_id, redact(resolved), "config.yaml")
        client.log_inputs(run.run_id, [_dataset(found, config["inputs"]["receipts"])])
        client.log_batch(
            run.run_id,
            [Metric(key, value, now, step) for key, value, step in logged],
            [Param(key, redact(str(value))[:6000]) for key, value in params.items()],
            [RunTag("demur.model_uri", log_model(client, run, results / "bundle.json"))],
        )
    except BaseException as error:
        if not isinstance(error, STORE_ERRORS):  # asking a failed store again doubles the wait
            client.set_terminated(run.run_id, "FAILED")
        raise
    client.set_terminated(run.run_id)
    return run.run_id, [*warnings, f"Logged the MLflow run '{name}' ({run.run_id})."]


def _password_warnings(store: Store) -> list[str]:
    if not (store.config.uri and holds_secret(store.address.tracking)):
        return []
    if not yaml.safe_load(Path("params.yaml").read_bytes()).get("tracking", {}).get("uri"):
        return []
    return [
        "Warning: params.yaml gives the tracking URI a password, which can reach git: "
        "`dvc exp run -S` writes out even the value of ${oc.env:...}. Set `uri: null`, and put "
        "the URI in MLFLOW_TRACKING_URI."
    ]


def log_result(store: Store, results: Results) -> list[str]:
    """Log the result unless the store has it from this same code, and say what happened."""
    result, warnings = workspace_digest(results), _password_warnings(store)
    store.experiment_id()  # a deleted experiment hides its runs until it is restored
    clear_abandoned(store, result)
    if not (first := store.finished(result, any_code=False)):
        run_id, said = _log(store, results, result)
        if not (first := store.finished(result)) or first.info.run_id == run_id:
            return [*warnings, *said]
        store.client.delete_run(run_id)  # a teammate logged it in the meantime
    name, run_id = first.info.run_name, first.info.run_id
    return [*warnings, f"This result is already the MLflow run '{name}' ({run_id})."]


def log_failure(store: Store, stage: str, message: str, details: str) -> None:
    message, details = redact(message), redact(details)
    tags = _origin() | {"failed_stage": stage, "error": message[:4000]}
    tags["mlflow.note.content"] = markdown(message[:2000])
    run = store.client.create_run(store.experiment_id(), tags=tags, run_name=f"failed at {stage}")
    store.client.set_terminated(run.info.run_id, "FAILED")
    store.client.log_text(run.info.run_id, details, "error.txt")
    params = Path("params.yaml").read_text("utf-8", errors="replace")
    store.client.log_text(run.info.run_id, redact(params), "params.yaml")


def log_verification(store: Store, result: str, status: str, conclusion: str, machine: Tags) -> str:
    """Tags hold the latest verification, and the artifact folder verifications/ all of them."""
    if not (run := store.finished(result)):
        raise InputError(
            f"{store.address} has no run of the committed result to record this on. "
            "Point tracking.uri or MLFLOW_TRACKING_URI at the store that it was logged to."
        )
    now = time.strftime("%Y-%m-%dT%H%M%SZ", time.gmtime())
    platform = ", ".join(f"{name} {value}" for name, value in machine.items())
    note = {"verdict": status, "detail": conclusion[:4000], "platform": platform, "time": now}
    for name, value in note.items():
        store.client.set_tag(run.info.run_id, f"verify.{name}", value)
    store.client.log_dict(run.info.run_id, note, f"verifications/{now}.json")
    return f"Recorded on the MLflow run '{run.info.run_name}'."
