"""The inference cache, judged by the pictures that the model is really given."""

import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from demur.inputs.dataset import Dataset
from demur.inputs.image_store import ImageStore
from demur.models import load_model
from demur.models.formats import Network
from demur.models.inference import Runner
from demur.models.loading import Model
from demur.models.reuse import open_inference
from demur.steps.degrade import degrade
from demur.steps.split import split
from tests.models.folders import SMALL, config_of, dumped, model_folder, pictures_run
from tests.samples import read_json


@pytest.fixture
def week(model, loose, tmp_path):
    """Dumps of the first 60 images, or of another manifest, that share one cache."""
    whole = pd.read_csv(loose / "manifest.csv")

    def run(manifest=whole[:60], *overrides, into="warm/dump"):
        manifest.to_csv(loose / "manifest.csv", index=False)
        dumped(model, loose, tmp_path / into, *SMALL, *overrides)
        return pictures_run(model)

    def written(folder="warm/dump"):
        return {path.name: path.read_bytes() for path in (tmp_path / folder).iterdir()}

    def shards():
        return sorted((tmp_path / "warm/cache").iterdir())

    return SimpleNamespace(whole=whole, first=whole[:60], run=run, written=written, shards=shards)


def test_only_new_pictures_are_run_and_the_bytes_are_a_cold_runs(week, loose, capsys):
    assert week.run() == 60
    assert week.run(week.first.assign(label=week.first.label[0])) == 0
    assert week.run(week.first[::-1], "engine.decode_threads=0", "engine.shard_size=7") == 0
    shutil.copy(loose / week.first.image[0], loose / "renamed.jpg")
    grown = (
        week.whole[:63].replace(week.first.image[0], "renamed.jpg").sample(frac=1, random_state=0)
    )
    assert week.run(grown) == 3
    assert "Reused 60 of 63 images" in capsys.readouterr().err
    assert week.run(grown, into="cold/dump") == 63
    assert week.written() == week.written("cold/dump")


@pytest.mark.parametrize("size", [3, 7, 10, 50])
def test_at_any_batch_size_a_pictures_place_changes_no_bit(model, loose, week, size):
    model_folder(model, target="net.LoneLogit", classes=["no", "yes"])
    names, loaded = list(week.first.image), load_model(model)
    run = Runner(loaded, ImageStore(loose).read, size, padded=True)
    assert run(names).logits[1:].tobytes() == run(names[1:]).logits.tobytes()


def test_all_that_shapes_logits_is_in_the_key(week, model, loose):
    week.run()
    shutil.copy(loose / week.whole.image[99], loose / week.first.image[0])
    assert week.run() == 1
    assert week.run(week.first, "engine.batch_size=8") == 60
    model_folder(model, seed=1)
    assert week.run() == 60
    model_folder(model, preprocessing={"height": 48, "width": 32, "colour": "grey", "mean": [0.5]})
    assert week.run() == 60
    assert week.run(week.first, "engine.cache_gb=0") == 60


def test_code_outside_the_model_folder_is_in_the_key(week, model, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (outside := tmp_path / "layers_elsewhere.py").write_text("class Mixin: pass\n")
    model_folder(model, target="net.Mixed")
    with (model / "net.py").open("a") as code:
        code.write("from layers_elsewhere import Mixin\nclass Mixed(Mixin, Net): pass\n")
    assert (week.run(), week.run()) == (60, 0)
    outside.write_text("class Mixin: changed = True\n")
    assert week.run() == 60


def test_training_receipts_are_not_run_but_their_copies_are_found(week, model, loose, tmp_path):
    manifest = week.whole.drop_duplicates("receipt_id")[:60].reset_index(drop=True)
    model_folder(model, trained_on=manifest.receipt_id[:20].tolist())
    shutil.copy(loose / manifest.image[0], loose / manifest.image[59])
    assert week.run(manifest) == 40
    summary = split(Dataset.load(tmp_path / "warm/dump"), config_of().split, tmp_path / "splits")
    assert summary.trained_on.receipts == 21
    own = manifest.assign(split=["Train"] * 50 + ["test"] * 10)
    assert week.run(own, into="cold/dump") == 10


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b""]
)
def test_a_damaged_file_costs_its_own_pictures(week, damage):
    week.run(week.whole[:64])
    sound, shard = week.written(), week.shards()[0]
    shard.write_bytes(damage(shard.read_bytes()))
    assert (week.run(week.whole[:64]), week.run(week.whole[:64])) == (16, 0)
    assert week.written() == sound


def test_the_size_limit_drops_what_was_used_longest_ago(week):
    old, used, new = (week.whole[at : at + 16] for at in (0, 16, 32))
    week.run(used)
    limit = f"engine.cache_gb={2.5 * week.shards()[0].stat().st_size / 1e9:.12f}"
    assert [week.run(part, limit) for part in (old, used, new, used, old)] == [16, 0, 16, 0, 16]
    week.run(week.whole, limit)
    assert len(week.shards()) <= 3
    week.run(week.whole, into="cold/dump")
    assert week.written() == week.written("cold/dump")


def test_two_writers_that_keep_evicting_each_other(model, loose, tmp_path):
    names, loaded = sorted(path.name for path in loose.glob("*.jpg")), load_model(model)
    engine = config_of(*SMALL, "engine.cache_gb=0.000005").engine

    def logits(cache):
        with open_inference(loaded, loose, engine, tmp_path / cache) as inference:
            return inference.run(names).logits.tobytes()

    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(logits, ["shared"] * 6)) == {logits("alone")}


def test_one_shard_is_in_memory_at_a_time(tmp_path):
    names, classes = [f"{number}.png" for number in range(250)], 10_000
    for number, name in enumerate(names):
        Image.new("L", (4, 4), number).save(tmp_path / name)
    network = Network(
        lambda batch: np.tile(batch[:, 0, :1], classes), np.asarray, [*"x" * classes], {}, "cpu"
    )
    engine = config_of("engine.shard_size=10", "engine.batch_size=10").engine
    for reused in (0, 250):
        tracemalloc.start()
        with open_inference(Model(tmp_path, "", set(), network), tmp_path, engine, tmp_path) as run:
            logits = run.run(names).logits
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (run.reused, logits[:, -1].tolist()) == (reused, list(range(250)))
        assert peak < logits.nbytes / 2


def test_degraded_pictures_are_cached_and_sampled_by_receipt(week, model, loose, tmp_path):
    week.run()
    data = Dataset.load(tmp_path / "warm/dump")

    def degraded(out, *overrides):
        config = config_of(*SMALL, "stress.blur=[]", "stress.jpeg=[]", *overrides)
        inputs = config.inputs.model_copy(update={"model": str(model), "receipts": str(loose)})
        degrade(data, inputs, config.engine, config.stress, tmp_path / out, tmp_path / "warm/cache")
        return pictures_run(model)

    few = degraded("few", "stress.max_receipts=10")
    chosen = week.first.receipt_id[read_json(tmp_path / "few/conditions.json")["rows"]]
    assert chosen.nunique() == 10
    assert few == 2 * len(chosen) == 2 * week.first.receipt_id.isin(chosen).sum()
    assert (degraded("all"), degraded("again")) == (120 - few, 0)
    shutil.rmtree(tmp_path / "warm/cache")
    assert degraded("cold") == 120
    assert week.written("all") == week.written("again") == week.written("cold")
