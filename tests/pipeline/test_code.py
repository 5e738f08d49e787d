"""The digests by which a change of code is noticed."""

import shutil

import grimp
import pytest

from demur import source
from demur.models.reuse import ABOVE
from demur.pipeline.code import write_code_digests
from demur.pipeline.graph import COMPUTING
from demur.pipeline.template import template_root


@pytest.fixture
def digests(tmp_path, monkeypatch):
    """Gives each stage's and the inference cache's, of a copy of the code in `tmp_path`."""
    litter = shutil.ignore_patterns("__pycache__")
    shutil.copytree(source.PACKAGE, tmp_path / "demur", ignore=litter)
    shutil.copytree(template_root() / "stages", tmp_path / "stages", ignore=litter)
    monkeypatch.setattr(source, "PACKAGE", tmp_path / "demur")
    monkeypatch.chdir(tmp_path)

    def now():
        source.source_digest.cache_clear()
        write_code_digests(tmp_path / "code")
        stages = {(tmp_path / f"code/{stage}.txt").read_text() for stage in COMPUTING}
        return stages, source.source_digest(without=ABOVE)

    yield now
    source.source_digest.cache_clear()


@pytest.mark.parametrize(
    ("name", "shapes_logits"),
    [
        ("demur/steps/results.py", False),
        ("demur/pipeline/stage.py", False),
        ("demur/reporting/report.css", False),
        ("stages/our_helpers/labels.csv", False),
        ("demur/demo/cnn.py", True),
        ("demur/inputs/image_store.py", True),
        ("demur/new_folder/table.json", True),
    ],
)
def test_an_edit_of_any_file_is_noticed(digests, tmp_path, name, shapes_logits):
    stages, cache = digests()
    (tmp_path / name).parent.mkdir(exist_ok=True)
    with (tmp_path / name).open("a") as file:
        file.write("\n")
    assert (digests()[0] & stages, digests()[1] != cache) == (set(), shapes_logits)


def test_line_ends_and_bytecode_are_no_edit(digests, tmp_path):
    before = digests()
    for path in (tmp_path / "stages/dump.py", tmp_path / "demur/demo/cnn.py"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
        (path.parent / "__pycache__").mkdir()
        (path.parent / "__pycache__/left.pyc").touch()
    assert digests() == before


def test_a_model_runs_no_code_that_the_inference_cache_leaves_out():
    imports = grimp.build_graph("demur", cache_dir=None)
    used = imports.find_upstream_modules("demur.models", as_package=True)
    used |= imports.find_upstream_modules("demur.demo.cnn")
    assert "demur.inputs.images" in used
    assert not {name.split(".")[1] for name in used - {"demur"}} & set(ABOVE)
