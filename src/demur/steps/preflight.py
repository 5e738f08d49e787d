"""Refuse options that cannot fit the model's classes and the data's rows, before the model runs."""

import json
from pathlib import Path

from demur import limits
from demur.calibration.methods import BY_FORM, check_method
from demur.inputs.dataset import categories, codes
from demur.inputs.labels import study_labels
from demur.inputs.predictions import read_predictions
from demur.inputs.receipts import labelled_rows, read_manifest
from demur.models.card import read_card
from demur.steps.applying import check_names, check_rows, require_few_images, require_one_label
from demur.steps.config import Config


def _classes(model: Path) -> list[str]:
    """From the folder's text files if they say, since loading a model can take long."""
    card = read_card(model)
    if card.classes:
        return card.classes
    try:
        names = json.loads((model / "config.json").read_bytes())["id2label"]
        return [str(names[str(index)]) for index in range(len(names))]
    except (OSError, ValueError, KeyError, TypeError):
        from demur.models.loading import load_model

        return load_model(model, "cpu").network.classes


def _check_pictures(config: Config) -> None:
    policy, classes = config.policy, _classes(Path(config.inputs.model))
    check_method(config.calibrator.method, len(classes))
    manifest = read_manifest(Path(config.inputs.receipts), config.inputs.columns)
    labels = study_labels(manifest, classes, config.inputs)
    rows = labelled_rows(manifest, labels)
    sources = [*categories(rows["source"]).names] if "source" in manifest.columns else None
    check_names(policy, classes, sources)
    if policy.fuse:
        require_one_label(rows, codes(rows["receipt_id"]), [*classes, *labels.lacking])
    if policy.max_images:
        require_few_images(rows, policy.max_images)


def _check_predictions(config: Config) -> None:
    data = read_predictions(Path(config.inputs.receipts), config.inputs)
    sources = [*data.sources.names] if data.sources else None
    check_names(config.policy, data.signature.classes, sources)
    check_rows(config.policy, data)


def check_options(config: Config) -> None:
    """Nothing is read unless an option needs it. The dump names a missing path."""
    policy, receipts = config.policy, Path(config.inputs.receipts)
    named = policy.costs or policy.class_max_risk or policy.review_sources
    of_rows = named or policy.fuse or policy.max_images
    folders = receipts.is_dir() and Path(config.inputs.model).is_dir()
    kind = BY_FORM.get(config.calibrator.method)
    if receipts.is_file() and (of_rows or policy.guard):
        _check_predictions(config)
    elif folders and (of_rows or (kind and kind.most_classes < limits.CLASSES)):
        _check_pictures(config)
