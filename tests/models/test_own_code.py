"""The code that runs is the code that stands in the model folder."""

import compileall
import importlib
import os
import sys

import numpy as np
import pytest

from demur.models import load_model
from tests.models.folders import dumped, model_folder

NET = """
from demur.demo.cnn import SmallCNN
{statement}

class Net(SmallCNN):
    def forward(self, images):
        logits = super().forward(images)
        logits[:, 0] = {value}
        return logits
"""
# The file that holds the number, and how net.py comes by it.
LAYOUTS = {
    "net.py": ("MARK = 1.5", "MARK"),
    "marks.py": ("import marks", "marks.MARK"),
    "package/__init__.py": ("import package", "package.MARK"),
    "bare/inner/marks.py": ("from bare.inner import marks", "marks.MARK"),
}


def marked(folder, file, mark="1.5"):
    model_folder(folder)
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    (folder / file).write_text(f"MARK = {mark}")
    statement, value = LAYOUTS[file]
    (folder / "net.py").write_text(
        NET.format(statement=statement, value=value).replace("1.5", mark)
    )
    return folder


def edit_unseen(path):
    before = path.stat()
    path.write_text(path.read_text().replace("1.5", "2.5"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def mark_of(folder):
    return load_model(folder).logits([np.zeros((1, 48, 32), np.float32)])[0, 0]


@pytest.mark.parametrize("file", LAYOUTS)
def test_an_edit_of_the_same_size_and_time_runs(tmp_path, file):
    compileall.compile_dir(folder := marked(tmp_path / "model", file), quiet=1)
    assert mark_of(folder) == 1.5
    edit_unseen(folder / file)
    assert mark_of(folder) == 2.5


def test_the_cache_gets_the_edited_codes_logits(receipts, tmp_path):
    compileall.compile_dir(folder := marked(tmp_path / "model", "marks.py"), quiet=1)
    edit_unseen(folder / "marks.py")
    assert set(dumped(folder, receipts, tmp_path / "dump").scores[:, 0]) == {2.5}


@pytest.mark.parametrize("file", LAYOUTS)
def test_two_models_with_the_same_module_names(tmp_path, file):
    folders = marked(tmp_path / "v1", file), marked(tmp_path / "v10", file, "2.5")
    before = [*sys.path], [*sys.meta_path], dict(os.environ)
    assert [mark_of(each) for each in (*folders, *folders)] == [1.5, 2.5, 1.5, 2.5]
    assert (sys.path, sys.meta_path, dict(os.environ)) == before
    assert not {"net", "marks", "package", "bare"} & sys.modules.keys()
    assert not [*tmp_path.rglob("__pycache__")]


@pytest.mark.parametrize("file", LAYOUTS)
def test_the_callers_modules_neither_stand_in_nor_get_lost(tmp_path, monkeypatch, file):
    monkeypatch.syspath_prepend(marked(tmp_path / "training", file))
    before = set(sys.modules)
    try:
        theirs = importlib.import_module("net")
        assert mark_of(marked(tmp_path / "model", file, "2.5")) == 2.5
        assert sys.modules["net"] is theirs
    finally:
        for name in set(sys.modules) - before:
            if name.partition(".")[0] in ("net", "marks", "package", "bare"):
                del sys.modules[name]


def test_a_file_named_like_a_loaded_library_does_not_replace_it(tmp_path):
    folder = marked(tmp_path / "model", "marks.py")
    (folder / "marks.py").write_text(
        "import random, numpy; MARK = random.uniform(3, 3) * numpy.e**0"
    )
    for name in ("numpy.py", "random.py"):
        (folder / name).write_text("raise SystemError")
    assert mark_of(folder) == 3
