"""Preparing images in other processes, against doing it in this one."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from multiprocessing.connection import Connection

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

from demur import InputError
from demur.inputs.image_store import ImageStore
from demur.models import engines
from demur.models.degrading import Degradation
from demur.models.formats import Network
from demur.models.formats.running import forward_on
from demur.models.inference import Runner
from demur.models.loading import Model
from demur.models.preparing import Preparer
from demur.models.preprocessing import Preprocessing
from demur.models.processes import open_processes
from tests.models.folders import NAMES, SMALL, dumped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems use threads")
GREY = Preprocessing(height=48, width=32, colour="grey")


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("colour", ["grey", "rgb", "bgr"])
def test_the_results_have_the_same_bits(tmp_path, colour, layout):
    rng, names = np.random.default_rng(0), [f"{number}.png" for number in range(23)]
    for name in names:
        Image.fromarray(rng.integers(0, 256, (40, 50, 3), np.uint8)).save(tmp_path / name)
    for name in (*names[4:8], names[13]):  # a whole batch, and one picture of another
        (tmp_path / name).write_bytes(b"no picture")
    channels = 1 if colour == "grey" else 3
    mean = [0.1, 0.4, 0.7][:channels]
    steps = Preprocessing(height=24, width=20, colour=colour, layout=layout, mean=mean, std=[0.3])
    first = torch.nn.Conv2d(channels if layout == "channels_first" else 24, 16, 1)
    layers = [first, torch.nn.Conv2d(16, 16, 3, padding=1), torch.nn.AdaptiveAvgPool2d(1)]
    forward = forward_on(torch.nn.Sequential(*layers, torch.nn.Flatten()).eval(), "cpu")
    model = Model(tmp_path, "", set(), Network(forward, steps, [*"x" * 16], {}, "cpu"))
    store, shards = ImageStore(tmp_path), [names[:10], names[10:]]
    with open_processes(2, store, steps) as processes:
        for degradation in (None, Degradation("blur", 4)):
            theirs = Runner(model, processes, 4, True).shards(shards, degradation)
            for shard, there in zip(shards, theirs, strict=True):
                here = Runner(model, Preparer(store.read, steps, 0), 4, True)(shard, degradation)
                assert (here.errors, here.digests) == (there.errors, there.digests)
                assert here.logits.tobytes() == there.logits.tobytes()
                assert here.quality.tobytes() == there.quality.tobytes()
                assert np.isfinite(there.logits).all(axis=1).sum() == (
                    6 if "0.png" in shard else 12
                )


def test_a_dump_from_a_zip_is_the_same(model, receipts, tmp_path, monkeypatch):
    def written(name, *overrides):
        before = os.times()
        dumped(model, receipts, out := tmp_path / name / "dump", *SMALL, *overrides)
        files = {path.name: path.read_bytes() for path in out.iterdir()}
        return files, sum(os.times()[2:4]) > sum(before[2:4])

    few, in_processes = written("few")
    assert not in_processes
    monkeypatch.setattr(engines, "MANY_IMAGES", 100)
    assert written("many", "engine.decode_threads=4") == (few, True)
    assert written("alone", "engine.decode_threads=0") == (few, False)


def test_a_process_that_dies_is_named(receipts):
    with open_processes(1, ImageStore(receipts), GREY) as processes:
        assert len(next(processes([NAMES], None)).images) == len(NAMES)
        for child in multiprocessing.active_children():
            child.kill()
        with pytest.raises(InputError, match="A process that decodes images died"):
            list(processes([NAMES] * 50, None))


def test_a_process_that_dies_halfway_through_its_answer_is_named(receipts, monkeypatch):
    parent, send = os.getpid(), Connection._send

    def cut_short(pipe, content, *rest):
        if os.getpid() != parent and len(content) > 1000:
            send(pipe, content[:500])
            os._exit(1)
        send(pipe, content, *rest)

    monkeypatch.setattr(Connection, "_send", cut_short)
    with (
        pytest.raises(InputError, match="A process that decodes images died"),
        open_processes(2, ImageStore(receipts), GREY) as processes,
    ):
        list(processes([NAMES] * 9, None))


def test_an_error_in_a_process_reaches_the_caller(receipts, monkeypatch):
    monkeypatch.setattr(ImageStore, "read", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError), open_processes(2, ImageStore(receipts), GREY) as run:
        list(run([NAMES] * 9, None))


WAITING = f"""
import sys, time
from pathlib import Path
from demur.inputs.image_store import ImageStore
from demur.models.preprocessing import Preprocessing
from demur.models.processes import open_processes
try:
    with open_processes(2, ImageStore(Path(sys.argv[1])), Preprocessing(height=8, width=8)) as run:
        print(len(list(run([{NAMES}] * 40, None))), flush=True)
        time.sleep(60)
except KeyboardInterrupt:
    pass
"""


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("send", "kind"), [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGINT)])
def test_they_end_quietly_with_their_parent(receipts, send, kind):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    # A shell hands a job in the background an ignored Ctrl-C.
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){WAITING}"
    with subprocess.Popen([sys.executable, "-c", script, receipts], **pipes) as parent:
        assert parent.stdout.readline() == b"40\n"
        children = psutil.Process(parent.pid).children()
        assert len(children) == 2
        send(parent.pid, kind)
        assert parent.communicate(timeout=20) == (b"", b"")
    for _ in range(200):
        if not any(map(is_running, children)):
            return
        time.sleep(0.05)
    pytest.fail("a process outlived its parent")
