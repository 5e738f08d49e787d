"""A cold dump beside a bare torch DataLoader loop, and beside `demur decide` on the same images.

The model is microsoft/resnet-50, which is downloaded, and the images are synthetic. Last, it shows
what decoding in a thread buys on photos of a phone's size.
"""

import csv
import io
import subprocess
import sys
from contextlib import contextmanager, nullcontext, redirect_stderr
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from unittest.mock import patch

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader

from benchmarks.timing import race
from demur import confidences
from demur.demo.receipts import render
from demur.inputs.image_store import ImageStore
from demur.inputs.images import decode
from demur.live.decide.batch_folder import Origin
from demur.live.decide.day import decide_folder, write_batch
from demur.models import load_model
from demur.models.inference import Runner
from demur.serving.reading import Columns
from demur.steps.configure import from_params
from demur.steps.dump import dump
from tests.samples import bundle_of

IMAGES = 128


class Images:
    def __init__(self, folder, names, prepare):
        self.folder, self.names, self.prepare, self.store = folder, names, prepare, None

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        self.store = self.store or ImageStore(self.folder)
        return self.prepare(decode(self.store.read(self.names[index])))


def bare(model, folder, names, workers):
    loader = DataLoader(Images(folder, names, model.network.prepare), 64, num_workers=workers)
    return [model.network.forward(batch.numpy()) for batch in loader]


@contextmanager
def one_core_busy():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinning:
        yield
        spinning.kill()


def measure(scratch, model):
    model_folder, folder = model.folder, scratch / "receipts"
    render(folder, IMAGES, "synthetic")
    with (folder / "manifest.csv").open() as file:
        names = [row["image"] for row in csv.DictReader(file)][:IMAGES]
    (folder / "manifest.csv").write_text(
        "image,receipt_id,label\n" + "".join(f"{n},{n},0\n" for n in names)
    )
    config = from_params(Path("conf"), Path("params.yaml"))
    inputs = config.inputs.model_copy(update={"model": str(model_folder), "receipts": str(folder)})

    def cold():
        out = Path(mkdtemp(dir=scratch))
        dump(inputs, config.engine, out / "dump", out / "provenance.json", out / "cache")

    network = model.network
    known = {"model_revision": model.revision, "preprocessing": network.preprocessing}
    cold_logits = bare(model, folder, names, 0)
    tenth = float(np.quantile(confidences(np.concatenate(cold_logits), 2.0), 0.1))
    bundle = bundle_of(classes=network.classes, threshold=tenth, spot_check_share=0.02, **known)

    def decide():
        out = Path(mkdtemp(dir=scratch))
        day = decide_folder(bundle, model_folder, folder, Columns(), config.engine, out / "cache")
        write_batch(out / "batch", bundle, Origin(""), day)

    # Neither side is timed on loading the model.
    loaded = patch("demur.steps.dump_images.load_model", return_value=model)
    deciding = patch.multiple(
        "demur.live.decide.day", load_model=lambda *_: model, require_revision=lambda *_: None
    )
    for name, others in (("alone", nullcontext), ("with a core busy", one_core_busy)):
        with loaded, deciding, redirect_stderr(io.StringIO()), others():
            bares = (partial(bare, model, folder, names, workers) for workers in (0, 1, 2))
            ours, decided, *loops = race(cold, decide, *bares)
        rates = ", ".join(f"{len(names) / seconds:,.1f}" for seconds in loops)
        print(
            f"{model_folder.name}, {name}: dump {len(names) / ours:,.1f} images a second; "
            f"DataLoader with 0, 1 and 2 workers {rates}; {min(loops) / ours:.0%} of the best; "
            f"decide runs at {ours / decided:.0%} of the dump's speed"
        )


def threads(model):
    random, photo = np.random.default_rng(0), io.BytesIO()
    shapes = Image.fromarray(random.integers(120, size=(300, 400, 3), dtype=np.uint8))
    grain = random.integers(10, size=(3000, 4000, 3), dtype=np.uint8)
    Image.fromarray(shapes.resize((4000, 3000)) + grain).save(photo, "JPEG", quality=90)
    runners = (Runner(model, lambda _: photo.getvalue(), 4, count) for count in (0, 1))
    alone, helped = race(*(partial(each, ["photo"] * 24) for each in runners), rounds=3)
    print(f"12 megapixels: {24 / alone:.1f} photos a second, and {24 / helped:.1f} with a thread")


with TemporaryDirectory() as temporary:
    (resnet := Path(temporary, "resnet-50")).mkdir()
    (resnet / "model.yaml").write_text("format: huggingface\nname: microsoft/resnet-50\n")
    measure(Path(temporary), loaded_model := load_model(resnet))
    threads(loaded_model)
