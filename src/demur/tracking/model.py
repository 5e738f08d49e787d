"""Log a bundle as a pyfunc model that needs neither torch nor an installed demur."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import mlflow
import pandas as pd
from mlflow.models import ModelSignature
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


@contextmanager
def _unchecked() -> Iterator[None]:
    """Two checks that take most of a second, and could only warn.

    One scans every installed package for pins that were just read from them, and the other loads
    the model again. Should MLflow rename either, it simply runs.
    """
    with (
        patch(
            "mlflow.utils.requirements_utils._check_requirement_satisfied",
            return_value=None,
            create=True,
        ),
        patch("mlflow.models.utils._validate_serving_input", create=True),
    ):
        yield


def log_model(bundle: Bundle, path: Path) -> str:
    """Log to the active run, and return the model's URI."""
    with _unchecked(), TemporaryDirectory() as scratch:
        # The code travels with the model: on PyPI, the name demur is not this project.
        (code := Path(scratch, "demur")).mkdir()
        for part in PACKAGE.iterdir():
            if part.name != "template":  # its dvc.yaml would become a pipeline of the project
                (code / part.name).symlink_to(part)
        # The bundle is copied, since MLflow refuses the link that DVC may have made of it.
        info = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"bundle": str(shutil.copyfile(path, Path(scratch) / "bundle.json"))},
            code_paths=[str(code)],
            signature=_signature(bundle),
            input_example=_example(bundle),
            pip_requirements=[f"{name}=={version(name)}" for name in REQUIREMENTS],
        )
    return str(info.model_uri)
