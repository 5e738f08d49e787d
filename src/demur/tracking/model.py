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

from demur.serving.bundle import Bundle
from demur.serving.decisions import COLUMNS
from demur.source import PACKAGE

REQUIREMENTS = ("mlflow-skinny", "numpy", "pandas", "pydantic", "scipy")
TEXT_FIELDS = ("image", "receipt_id", "source", "model_revision", "preprocessing", "classes")


def _example(bundle: Bundle) -> pd.DataFrame:
    record: dict[str, object] = {"image": "example.jpg", "receipt_id": "example"}
    if bundle.calibrator.sources:
        record["source"] = next(iter(bundle.calibrator.sources))
    if bundle.contract.model_revision is not None:
        record["model_revision"] = bundle.contract.model_revision
    if bundle.contract.preprocessing is not None:
        record["preprocessing"] = json.dumps(bundle.contract.preprocessing)
    logits = {
        f"logit_{name}": 4.5 if i == 0 else 0.5 for i, name in enumerate(bundle.contract.classes)
    }
    guard = bundle.policy.screening.guard
    quality = dict(zip(guard.measures, guard.centre, strict=True)) if guard else {}
    return pd.DataFrame([record | logits | quality])


def _signature(bundle: Bundle) -> ModelSignature:
    inputs = [ColSpec("double", f"logit_{name}") for name in bundle.contract.classes]
    # Optional here, so that a record without its measures gets a reject of its own.
    inputs += [ColSpec("double", name, required=False) for name in bundle.contract.measures]
    inputs += [
        ColSpec("string", f, required=f in bundle.contract.required_fields) for f in TEXT_FIELDS
    ]
    outputs = [ColSpec("double" if name == "confidence" else "string", name) for name in COLUMNS]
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
