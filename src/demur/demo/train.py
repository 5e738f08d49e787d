"""Train the example CNN on a receipts folder, and write a model folder."""

from pathlib import Path

import numpy as np
import torch
import yaml
from safetensors.torch import save_file
from tqdm import trange

from demur.demo.cnn import SmallCNN
from demur.errors import InputError
from demur.files import write_text
from demur.inputs.images import Unreadable, decode
from demur.inputs.labels import read_labels
from demur.inputs.receipts import ImageStore, labelled_rows, read_manifest
from demur.models.preprocessing import Preprocessing
from demur.serving.reading import Columns
from demur.statistics.splitting import lottery

BATCH = 64


def _fit(model: SmallCNN, images: torch.Tensor, labels: torch.Tensor, epochs: int) -> None:
    optimiser = torch.optim.Adam(model.parameters())
    steps = epochs * -(-len(labels) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for _ in trange(epochs, unit=" epochs", disable=None):
        for batch in torch.split(torch.randperm(len(labels)), BATCH):
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(images[batch]), labels[batch])
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()


def train(
    receipts: Path,
    out: Path,
    share: float,
    epochs: int,
    channels: int,
    preprocessing: Preprocessing,
) -> None:
    """`share` of the receipts are trained on, picked by a hash of their ids."""
    # More threads barely speed so small a model, and would make its weights depend on the cores.
    torch.set_num_threads(1)
    manifest, store = read_manifest(receipts, Columns()), ImageStore(receipts)
    classes = sorted(set(manifest.text("label").to_pylist()) - {""})
    rows = labelled_rows(manifest, read_labels(manifest, classes, "name"))
    rows = rows.filter(lottery(rows["receipt_id"].to_pylist(), "train") < share)
    if not len(rows) or epochs < 1:
        raise InputError("There is nothing to train on. Raise --share or --epochs.")
    images = []
    for name in rows["image"].to_pylist():
        try:
            images.append(preprocessing(decode(store.read(name))))
        except Unreadable as error:
            raise InputError(f"{receipts}: the image {name!r} cannot be read: {error}.") from None
    torch.manual_seed(0)
    model, labels = SmallCNN(len(classes), channels), rows["_label"].to_pylist()
    _fit(model, torch.from_numpy(np.stack(images)), torch.tensor(labels), epochs)
    card = {
        "classes": classes,
        "preprocessing": preprocessing.declared,
        "module": {
            "_target_": "demur.demo.cnn.SmallCNN",
            "classes": len(classes),
            "width": channels,
        },
        "weights": "weights.safetensors",
        "trained_on": "trained_on.txt",
    }
    write_text(out / "model.yaml", yaml.safe_dump(card, sort_keys=False, allow_unicode=True))
    write_text(
        out / "trained_on.txt", "\n".join(sorted(set(rows["receipt_id"].to_pylist()))) + "\n"
    )
    save_file(
        {k: v.contiguous() for k, v in model.state_dict().items()}, out / "weights.safetensors"
    )
