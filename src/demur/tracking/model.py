"""Log a bundle as a pyfunc model that needs neither torch nor an installed demur."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import pandas as pd
from mlflow.entities import LoggedModelOutput, LoggedModelStatus, RunInfo
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType

from demur.serving.bundle import Bundle
from demur.serving.contract import Contract
from demur.serving.decisions import decision_columns
from demur.source import PACKAGE

REQUIREMENTS = ("mlflow-skinny", "numpy", "pandas", "pydantic", "scipy")
TEXT_FIELDS = ("image", "receipt_id", "source", "model_revision", "preprocessing", "classes")


def _answer(contract: Contract) -> list[tuple[ColSpec, object]]:
    """The columns that hold what the model said, each with an example."""
    if not (stated := contract.stated):
        logits = enumerate(contract.classes)
        return [(ColSpec("double", f"logit_{name}"), 0.5 if i else 4.5) for i, name in logits]
    # A typed column would fail the whole request for one word, or for a whole number.
    confidence = ColSpec(AnyType(), "confidence"), 19 * stated.scale / 20
    named = ColSpec(AnyType(), stated.class_column), contract.classes[0]
    return [named, *[(ColSpec("string", "predicted"), "14.20")] * stated.fields, confidence]


def _example(bundle: Bundle) -> pd.DataFrame:
    record: dict[str, object] = {"image": "example.jpg", "receipt_id": "example"}
    if bundle.calibrator.sources:
        record["source"] = next(iter(bundle.calibrator.sources))
    if bundle.contract.model_revision is not None:
        record["model_revision"] = bundle.contract.model_revision
    if bundle.contract.preprocessing is not None:
        record["preprocessing"] = json.dumps(bundle.contract.preprocessing)
    record |= {str(column.name): value for column, value in _answer(bundle.contract)}
    guard = bundle.policy.screening.guard
    quality = dict(zip(guard.measures, guard.centre, strict=True)) if guard else {}
    return pd.DataFrame([record | quality])


def _signature(bundle: Bundle) -> ModelSignature:
    contract, returned = bundle.contract, decision_columns(bundle.decide_records([]))
    inputs = [column for column, _ in _answer(contract)]
    # Optional here, so that a record without its measures gets a reject of its own.
    inputs += [ColSpec("double", name, required=False) for name in contract.measures]
    texts = [name for name in TEXT_FIELDS if name != "classes" or not contract.stated]
    inputs += [ColSpec("string", name, required=name in contract.required_fields) for name in texts]
    outputs = [ColSpec("double" if name == "confidence" else "string", name) for name in returned]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]))


def save_model(path: Path, folder: Path, card: Model) -> None:
    """Write the bundle at `path` into a new folder, with `card` as its file MLmodel."""
    bundle, script = Bundle.load(path), Path(__file__).with_name("pyfunc.py")
    with TemporaryDirectory() as scratch:
        # The code travels with the model: on PyPI, the name demur is not this project. The
        # template stays behind, since its dvc.yaml would become a pipeline of the project.
        left_out = shutil.ignore_patterns("template", "__pycache__")
        code = shutil.copytree(PACKAGE, Path(scratch, "demur"), ignore=left_out)
        # The bundle is copied, since MLflow refuses the link that DVC may have made of it.
        mlflow.pyfunc.save_model(
            str(folder),
            mlflow_model=card,
            python_model=str(script),
            artifacts={"bundle": str(shutil.copyfile(path, Path(scratch, "bundle.json")))},
            code_paths=[str(code)],
            signature=_signature(bundle),
            input_example=_example(bundle),
            pip_requirements=[f"{name}=={version(name)}" for name in REQUIREMENTS],
        )
    # MLflow notes the script's whole path, and on Linux cannot take a Windows path apart.
    card.flavors["python_function"]["model_code_path"] = script.name
    card.save(folder / "MLmodel")


def log_model(client: mlflow.MlflowClient, run: RunInfo, path: Path) -> str:
    """Return the model's URI. MLflow's own log_model would follow the caller's active run."""
    model = client.create_logged_model(run.experiment_id, "model", run.run_id)
    card = Model(model.artifact_location, run.run_id, model_id=model.model_id)
    with TemporaryDirectory() as scratch:
        save_model(path, folder := Path(scratch, "model"), card)
        client.log_model_artifacts(model.model_id, str(folder))
    client.finalize_logged_model(model.model_id, LoggedModelStatus.READY)
    client.log_outputs(run.run_id, [LoggedModelOutput(model.model_id, step=0)])
    return str(model.model_uri)
