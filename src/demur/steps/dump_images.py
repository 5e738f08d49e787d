"""The dump step on a model folder and a receipts folder."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.evaluation.outputs import Provenance
from demur.files import digest
from demur.inputs.dataset import Signature, write_dataset
from demur.inputs.labels import Labels, reading_of
from demur.inputs.parts import in_training_folder
from demur.inputs.plausibility import (
    floored_rows,
    misplaced_classes,
    refuse_masks,
    refuse_worse_reading,
)
from demur.inputs.quality import MEASURES
from demur.inputs.table import Table
from demur.models.checks import (
    accuracy_warnings,
    refuse_non_finite,
    refuse_squashed,
    refuse_unreadable,
)
from demur.models.config import EngineConfig
from demur.models.inference import Inferred
from demur.models.loading import Model, load_model
from demur.models.reuse import open_inference
from demur.policy.wrong import UNLABELLED, in_classes
from demur.statistics.agreement import association
from demur.statistics.arrays import Array, Bools, Ints
from demur.statistics.blocks import Subset, spans
from demur.steps.config import InputsConfig
from demur.steps.preflight import PicturedStudy, in_two_classes, read_study

NO_IDS = (
    "There are no receipt ids, so demur took them from the files' content. Two photos of one "
    "receipt in separate files can land in different splits, which makes every figure too good. "
    "Put them in a subfolder of their class, or give the table a column receipt_id."
)
UNRELATED_OUTPUTS = (
    "The model's answers match the labels no better than chance allows, so no figure here can be "
    "trusted. Check its weights, its preprocessing, the order of its classes and the manifest."
)


def _blocks(values: Array, places: Ints) -> Iterator[Array]:
    """The rows of `values` at `places`, with NaN where a place is -1."""
    for span in spans(Subset(values, places), 1):
        yield np.where(places[span, None] < 0, np.float32("nan"), values[places[span]])


def _training_note(model: Model, trained: Any) -> list[str]:
    if not model.trained_on:
        return [
            "The model folder does not list the receipts that it was trained on (trained_on). "
            "If any of these receipts are among them, every figure is too good."
        ]
    if not pc.any(trained).as_py():
        return [
            f"None of the model's {len(model.trained_on):,} training receipts, such as "
            f"{min(model.trained_on)!r:.60}, is among these."
        ]
    return []


def _manifest_warnings(study: PicturedStudy, model: Model, digests: list[str]) -> list[str]:
    """What is refused or left out in a folder without a manifest."""
    if study.manifest.layout != "manifest":
        return []
    names, unseen = study.rows["image"].to_pylist(), study.unseen
    labels = np.where(unseen, study.labels.indices, UNLABELLED)
    warnings = [*filter(None, [in_two_classes(names, digests, labels)])]
    suspect = unseen & in_training_folder(names, study.manifest.text("label").to_pylist())
    if not model.trained_on and (seen := [*compress(names, suspect)]):
        warnings.append(
            f"{len(seen):,} images, such as {seen[0]!r}, lie in a folder named like a training "
            "set. If the model has seen them, every figure is too good: take them out of the "
            "manifest, or list them in the model's trained_on."
        )
    return warnings


def _judge(
    found: Inferred, model: Model, manifest: Table, labels: Labels, studied: Bools
) -> list[str]:
    """Hold the logits against the labels."""
    run = np.flatnonzero(studied)
    judged = in_classes(labels.indices[run], len(model.network.classes))
    judged &= np.array(found.errors) == ""
    logits, rows = found.logits if judged.all() else found.logits[judged], run[judged]
    if not len(rows):
        return []
    truth, receipt = labels.indices[rows], manifest.encoded("receipt_id")[0][rows]
    predicted = logits.argmax(axis=1)
    refuse_masks(logits, truth, manifest.numbers[rows], manifest.path)
    if labels.otherwise is not None:
        either = replace(labels, indices=truth, otherwise=labels.otherwise[rows])
        refuse_worse_reading(predicted, either, manifest.path)
    warnings = [*model.network.warnings]
    warnings += accuracy_warnings(predicted == truth, len(np.unique(receipt)), model)
    warnings += misplaced_classes(logits, truth, model.network.classes)
    warnings += floored_rows(logits, truth) if model.gives_probabilities else []
    if association(logits, truth, receipt).refuted:
        warnings.append(UNRELATED_OUTPUTS)
    return warnings


def dump_images(config: InputsConfig, engine: EngineConfig, out: Path, cache: Path) -> Provenance:
    """Training receipts are hashed, so that copies of their images are found, but never run."""
    receipts = Path(config.receipts)
    model = load_model(config.model, engine.device)
    study = read_study(config, model.network.classes, model.trained_on)
    manifest, labels, rows, trained = study.manifest, study.labels, study.rows, study.trained
    network, names, studied = model.network, rows["image"].to_pylist(), study.unseen
    places = np.where(studied, np.cumsum(studied) - 1, -1)
    to_run = rows["image"].filter(studied).to_pylist()
    with open_inference(model, receipts, engine, cache) as inference:
        found = inference.run(to_run)
        read = [
            inference.hash(name) if place < 0 else (found.digests[place], found.errors[place])
            for name, place in zip(names, places.tolist(), strict=True)
        ]
    digests, errors = map(list, zip(*read, strict=True))
    refuse_non_finite(found, to_run, config.model)
    skipped = {name: error for name, error in zip(names, errors, strict=True) if error}
    if not config.skip_unreadable or all(found.errors):
        refuse_unreadable(receipts, skipped)
    refuse_squashed(found.logits, model)
    warnings = _judge(found, model, manifest, labels, studied)
    sound = ["" if error else content for content, error in read]
    warnings += _manifest_warnings(study, model, sound)
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    rows = rows.append_column("_digest", pa.array(digests)).append_column("_trained", trained)
    quality = np.concatenate([*_blocks(found.quality, places)])
    for name, column in zip(MEASURES, quality.T, strict=True):
        rows = rows.append_column(name, pa.array(column))
    kept, has_sources = np.array([not error for error in errors]), "source" in manifest.columns
    known = (network.classes, model.revision, network.preprocessing, True, has_sources)
    signature = Signature(
        *known,
        reading=reading_of(manifest, config.columns, labels),
        label_map=config.label_map,
        lacking=tuple(labels.lacking),
    )
    write_dataset(
        out, _blocks(found.logits, places[kept]), np.float32, rows.filter(kept), signature
    )
    notes = [f"{len(skipped):,} unreadable images were skipped."] if skipped else []
    notes += [] if manifest.has_ids else [NO_IDS]
    notes += manifest.notes + _training_note(model, trained)
    data_hash = digest([manifest.digest, digests])[:16]
    return Provenance(
        model.folder.resolve().name, model.revision, data_hash, True, skipped, notes, warnings
    )
