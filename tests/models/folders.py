"""Model folders of an untrained CNN, and the dump step on them."""

from pathlib import Path

import torch
import yaml

from demur.demo.cnn import SmallCNN
from demur.demo.paper import CLASSES
from demur.inputs.dataset import Dataset
from demur.inputs.receipts import ImageStore
from demur.models import load_model
from demur.models.inference import Runner
from demur.pipeline.template import template_root
from demur.steps.configure import from_overrides
from demur.steps.dump import dump

NAMES = [f"synthetic-{number:05}-0.jpg" for number in range(7)]
SMALL = ("engine.shard_size=16", "engine.batch_size=16")
# Net notes a hash of each picture that it is given in the file .seen of its folder. At its third
# batch it kills its own process, once, if the folder holds a file named .die.
CODE = """
import hashlib, os, signal
from pathlib import Path
from demur.demo.cnn import SmallCNN

class Net(SmallCNN):
    calls = 0

    def forward(self, images):
        self.calls += 1
        folder = Path(__file__).parent
        with (folder / ".seen").open("a") as seen:
            seen.writelines(hashlib.md5(i.numpy().tobytes()).hexdigest() + "\\n" for i in images)
        if self.calls == 3 and (folder / ".die").exists():
            (folder / ".die").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().forward(images)

class Squashed(SmallCNN):
    def forward(self, images):
        return super().forward(images)[:, :1].sigmoid()

class LoneLogit(SmallCNN):
    def forward(self, images):
        pixels = images.flatten(1)
        return pixels @ pixels.new_tensor(range(pixels.shape[1])).sin()[:, None]

class Sigmoids(SmallCNN):
    def forward(self, images):
        return super().forward(images).sigmoid()

class Timid(SmallCNN):
    def forward(self, images):
        return super().forward(images) / 2 + 0.5

class Softmaxed(SmallCNN):
    def forward(self, images):
        return super().forward(images).softmax(1)
"""


def network(seed=0):
    torch.manual_seed(seed)
    net = SmallCNN(len(CLASSES))
    net(torch.randn(8, 1, 48, 32))  # moves the batch norms off their start, so that eval matters
    return net.eval()


def model_folder(folder, seed=0, target="net.Net", **changes):
    folder.mkdir(exist_ok=True)
    torch.save(network(seed).state_dict(), folder / "weights.pt")
    (folder / "net.py").write_text(CODE)
    card = {
        "classes": list(CLASSES),
        "preprocessing": {"height": 48, "width": 32, "colour": "grey"},
        "module": {"_target_": target, "classes": len(CLASSES)},
        "weights": "weights.pt",
    }
    (folder / "model.yaml").write_text(yaml.safe_dump(card | changes))
    return folder


def pictures_run(model):
    """How many different pictures the model was given since this was last asked."""
    (seen := model / ".seen").touch()
    count = len(set(seen.read_text().split()))
    seen.unlink()
    return count


def logits_of(folder, receipts):
    return Runner(load_model(folder), ImageStore(receipts).read, 5)(NAMES).logits


def config_of(*overrides):
    return from_overrides(template_root() / "conf", overrides, Path())


def dumped(model, receipts, out, *overrides):
    config = config_of(*overrides)
    inputs = config.inputs.model_copy(update={"model": str(model), "receipts": str(receipts)})
    dump(inputs, config.engine, out, out / "provenance.json", out.parent / "cache")
    return Dataset.load(out)
