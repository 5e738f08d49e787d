"""The argument POLICY: a bundle, a results folder, a run or @champion."""

import json
from dataclasses import dataclass
from pathlib import Path

from demur.cli.run_arguments import logged_run
from demur.errors import InputError
from demur.serving.bundle import Bundle

HELP = "a bundle.json, a results folder, an MLflow run's id or name, or @champion"


@dataclass(frozen=True)
class NamedPolicy:
    """`run_id` is None for a policy from a file. `model` is where its model folder may be."""

    name: str
    bundle: Bundle
    run_id: str | None = None
    model: Path | None = None

    def model_folder(self) -> Path:
        if self.model is None or not self.model.is_dir():
            raise InputError(
                f"No model folder is stored with {self.name}. Give it with --model, or give saved "
                "predictions in place of images."
            )
        return self.model


def _from_path(path: Path, name: str) -> NamedPolicy:
    folder = path if path.is_dir() else path.parent
    bundle = Bundle.load(folder / "bundle.json" if path.is_dir() else path)
    inputs = folder / "config/inputs.json"
    model = folder / ".." / json.loads(inputs.read_bytes())["model"] if inputs.is_file() else None
    return NamedPolicy(name, bundle, model=model)


def load_policy(reference: str, *, with_model: bool = False) -> NamedPolicy:
    """`with_model` also fetches the model folder that the store keeps, if it keeps one."""
    if (path := Path(reference)).exists() or path.suffix.lower() == ".json":
        return _from_path(path, reference)
    with logged_run(reference) as (store, run):
        from demur.tracking.classifiers import fetch

        bundle = store.bundle(run)
        stored = fetch(store, run.data.tags["model_hash"]) if with_model else None
        model = stored or Path(run.data.params["inputs.model"])
        return NamedPolicy(reference, bundle, run.info.run_id, model)
