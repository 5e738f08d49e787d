"""Refuse a study, and options that cannot fit it, before the model runs."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from demur import limits
from demur.calibration.methods import BY_FORM, check_method
from demur.errors import InputError, require_extra
from demur.files import refuse_linked_folders
from demur.inputs.cells import flags
from demur.inputs.config import InputsConfig
from demur.inputs.dataset import categories, codes
from demur.inputs.image_store import ImageStore
from demur.inputs.images import Unreadable, check_header, content_digest
from demur.inputs.labels import Labels, study_labels
from demur.inputs.manifest import PART, Manifest
from demur.inputs.predictions import read_predictions
from demur.inputs.quality import MEASURES
from demur.inputs.receipts import labelled_rows, read_manifest
from demur.models.card import read_card, trained_receipts
from demur.policy.wrong import UNLABELLED
from demur.serving.reading import column_key
from demur.statistics.arrays import Bools, Ints
from demur.statistics.splitting import TRAINING
from demur.steps.applying import check_names, check_rows, require_few_images, require_one_label
from demur.steps.calibrate import check_calibrator
from demur.steps.config import Config
from demur.steps.split import named_column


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


@dataclass(frozen=True)
class PicturedStudy:
    """`trained` is an Arrow column. `unseen` also leaves out what a split column calls train."""

    manifest: Manifest
    labels: Labels
    rows: Any
    trained: Any
    unseen: Bools


def _folders(names: list[str]) -> list[str]:
    """Every subfolder on the way to an image."""
    nearest = {name.rpartition("/")[0] for name in names}
    every = {str(folder) for name in nearest for folder in PurePosixPath(name, "image").parents}
    return sorted(every - {"."})


def _says_train(rows: Any, column: str) -> Any:
    if column not in rows.column_names:
        return pa.repeat(False, len(rows))
    return pc.is_in(pc.utf8_lower(rows[column]), pa.array(TRAINING))


def in_two_classes(names: Sequence[str], digests: Sequence[str], labels: Ints) -> str | None:
    """What to say of the first picture that has two labels. An empty digest is passed over."""
    first: dict[str, int] = {}
    for row, content in enumerate(digests):
        if not content or labels[row] == UNLABELLED:
            continue
        if labels[other := first.setdefault(content, row)] != labels[row]:
            return (
                f"{names[other]!r} and {names[row]!r} are the same picture, but have different "
                "classes. Delete the wrong one."
            )
    return None


def _require_one_class(store: ImageStore, names: list[str], labels: Ints, receipts: Path) -> None:
    files, digests = [*map(store.stored, names)], {}
    for file in {*files}:
        with suppress(Unreadable):
            digests[file] = content_digest(content) if (content := store.file(file)) else ""
    if problem := in_two_classes(files, [digests.get(file, "") for file in files], labels):
        raise InputError(f"{receipts}: {problem}")


def read_study(
    inputs: InputsConfig, classes: Sequence[str], trained_on: Collection[str] = ()
) -> PicturedStudy:
    """A receipts folder, held to the model's classes. No picture is decoded."""
    from demur.models.checks import trained_rows  # saved predictions need no model's code

    receipts = Path(inputs.receipts)
    manifest = read_manifest(receipts, inputs.columns)
    labels = study_labels(manifest, classes, inputs)
    rows = labelled_rows(manifest, labels)
    names, store = rows["image"].to_pylist(), ImageStore(receipts)
    if any(name.lower().endswith(".pdf") for name in names) and not inputs.skip_unreadable:
        require_extra("pdf", "pypdfium2")  # or it would have been read as pages
    refuse_linked_folders(receipts, _folders(names))
    listed = trained_rows(rows, trained_on, Path(inputs.model), by_name=not manifest.has_ids)
    trained = pc.or_(listed, _says_train(rows, PART))
    unseen = ~flags(pc.or_(trained, _says_train(rows, "split")))
    if not unseen.any():
        hint = " If it has not seen those in the folder train, give that folder as the receipts."
        raise InputError(
            f"The model was trained on every receipt in {receipts}. Add receipts that it has "
            f"not seen.{hint * (PART in rows.column_names)}"
        )
    if not any(name in store for name in names):
        manifest.refuse(
            0,
            f"neither the image {names[0]!r} nor any other is in {receipts} or its zip. "
            "Give paths relative to the receipts folder.",
        )
    if manifest.layout != "manifest":  # for which the dump warns
        _require_one_class(store, [*compress(names, unseen)], labels.indices[unseen], receipts)
    return PicturedStudy(manifest, labels, rows, trained, unseen)


def _unopened(store: ImageStore, names: list[str], unseen: Bools) -> dict[str, str]:
    """Why images cannot be read. A training image need only be there."""
    causes = {name: "missing" for name in names if name not in store}
    for file in dict.fromkeys(map(store.stored, compress(names, unseen))):
        try:
            check_header(store.file(file))
        except Unreadable as error:
            causes[file] = str(error)
    return causes


def _require_columns(config: Config, rows: Any, measured: Collection[str] = ()) -> None:
    if column_key(config.split.group) not in measured:
        named_column(rows, config.split.group, "split.group")
    for name in config.audit.slices:
        if column_key(name) not in (*measured, "label", "predicted"):
            named_column(rows, name, "audit.slices")


def check_study(
    inputs: InputsConfig, classes: Sequence[str] | None = None, config: Config | None = None
) -> list[str]:
    """Refuse the layout, columns and labels that `dump` would, and give its notes on them.

    `classes` stand in for those of a model folder that cannot be read yet. The columns that a
    `config` names must be there.
    """
    receipts, model = Path(inputs.receipts), Path(inputs.model)
    if receipts.is_file():
        saved = read_predictions(receipts, inputs)
        if config:
            check_calibrator(saved.signature, config.calibrator)
            _require_columns(config, saved.rows, ["field"] * saved.signature.has_fields)
        return saved.notes
    from demur.models.checks import refuse_unreadable

    trained_on = () if classes else trained_receipts(model, read_card(model))
    study = read_study(inputs, classes or _classes(model), trained_on)
    if config:
        _require_columns(config, study.rows, MEASURES)
    if not inputs.skip_unreadable:
        names = study.rows["image"].to_pylist()
        refuse_unreadable(receipts, _unopened(ImageStore(receipts), names, study.unseen))
    return study.manifest.notes


def _check_pictures(config: Config) -> None:
    policy, classes = config.policy, _classes(Path(config.inputs.model))
    check_method(config.calibrator.method, len(classes))
    study = read_study(config.inputs, classes)
    manifest, labels, rows = study.manifest, study.labels, study.rows
    sources = [*categories(rows["source"]).names] if "source" in manifest.columns else None
    check_names(policy, classes, sources)
    if policy.fuse:
        require_one_label(rows, codes(rows["receipt_id"]), [*classes, *labels.lacking])
    if policy.max_images:
        require_few_images(rows, policy.max_images)


def _check_predictions(config: Config) -> None:
    data = read_predictions(Path(config.inputs.receipts), config.inputs)
    sources = [*data.sources.names] if data.sources else None
    check_calibrator(data.signature, config.calibrator)
    check_names(config.policy, data.signature.classes, sources, data.signature.has_fields)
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
