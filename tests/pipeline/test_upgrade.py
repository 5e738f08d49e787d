"""`demur upgrade`, on the project that version 0.1.0 made and on a later one."""

import json

import pytest
import yaml

from demur import InputError
from demur.lockfile import locked_stages, outputs
from demur.pipeline.init import init
from demur.pipeline.pin import mismatch
from demur.pipeline.template import UPGRADED, contents
from demur.steps.configure import from_params
from tests.samples import demur_says
from tests.stored.unpack import FORMAT_1, FORMAT_2, released_project


@pytest.fixture
def old(tmp_path):
    return released_project(tmp_path / "old")


def texts(project):
    return {name: (project / name).read_text() for name in contents(*UPGRADED)}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize("stored", [FORMAT_1, FORMAT_2])
def test_a_key_that_came_later_asks_for_the_upgrade_that_brings_it(tmp_path, stored):
    params = (old := released_project(tmp_path / "old", stored)) / "params.yaml"
    released = params.read_text()
    stated = ("confidence_scale: 100", "match: exact", "columns: {confidence: score}")
    for keys in (*stated, "unlabelled: true", "label_map: {No: fuel}, unlabelled: true"):
        params.write_text(f"{released}\ninputs: {{{keys}}}\n")
        with pytest.raises(InputError, match=r"older than the option\. Run `demur upgrade`"):
            from_params(old / "conf", params)
    assert demur_says("upgrade", old).status == 0
    inputs = from_params(old / "conf", params).inputs
    assert (inputs.label_map, inputs.unlabelled) == ({"No": "fuel"}, True)


def test_an_unedited_project_becomes_a_new_one(old):
    params, script = (old / "params.yaml").read_text(), (old / "stages/dump.py").read_text()
    assert "demur 0.1.0" in mismatch(old)
    assert "demur upgrade" in mismatch(old)
    trial = demur_says("upgrade", old, "--dry-run")
    assert '+if __name__ == "__main__":' in trial.out
    assert ((old / "stages/dump.py").read_text(), (old / "demur.lock").exists()) == (script, False)
    done = demur_says("upgrade", old)
    assert (done.status, done.out.splitlines()[:-1]) == (0, trial.out.splitlines()[:-1])
    assert (texts(old), (old / "params.yaml").read_text()) == (contents(*UPGRADED), params)
    assert mismatch(old) is None
    assert not (old / "results/config/library").is_symlink()
    assert not (old / "stages/stress.py").exists()
    assert demur_says("upgrade", old).out.startswith("The project is already pinned")


def test_edits_are_merged(old):
    edit(old / "conf/engine/local.yaml", "shard_size: 2048", "shard_size: 512")
    edit(old / "dvc.yaml", "  - What capacity buys:", "  - Our capacity:")
    edit(old / ".gitignore", "/mlruns/\n", "/mlruns/\nnotes.txt\n")
    (old / ".gitattributes").write_text("*.png binary")
    (old / "conf/calibrator/adam.yaml").unlink()
    (old / "conf/policy/ours.yaml").write_text("mine")
    assert demur_says("upgrade", old).status == 0
    for name, words in {
        "conf/engine/local.yaml": ("shard_size: 512", "cache_gb"),
        "dvc.yaml": ("Our capacity", "demur.lock"),
        ".gitignore": ("notes.txt",),
        ".gitattributes": ("*.png binary\n", "* -text"),
        "conf/policy/ours.yaml": ("mine",),
    }.items():
        assert all(each in (old / name).read_text() for each in words)
    assert not (old / "conf/calibrator/adam.yaml").exists()


def test_a_clash_leaves_the_users_file_and_is_named_until_it_is_merged(old):
    edit(old / "stages/split.py", "print(note, file=sys.stderr)", "print(note.upper())")
    edit(old / "dvc.yaml", "      - results/config/library\n", "      - our_notes.txt\n")
    before = {name: (old / name).read_text() for name in ("stages/split.py", "dvc.yaml")}
    for _ in range(2):
        said = demur_says("upgrade", old)
        assert (said.status, "goes to stages/split.py.new" in said.out) == (1, True)
    assert before.items() <= texts(old).items()
    assert not (old / "results/config/library").is_symlink()  # it led nowhere
    assert "link_library" in (old / "stages/configure.py").read_text()  # the kept dvc.yaml needs it
    for beside in list(old.rglob("*.new")):
        beside.rename(beside.with_suffix(""))
    (old / "stages/stress.py").unlink()
    assert (demur_says("upgrade", old).status, texts(old)) == (0, contents(*UPGRADED))


def test_a_link_that_breaks_after_the_upgrade_is_removed_too(old):
    edit(old / "dvc.yaml", "      - results/config/library\n", "      - our_notes.txt\n")
    demur_says("upgrade", old)
    (link := old / "results/config/library").symlink_to(old / "gone")
    demur_says("upgrade", old, "--dry-run")
    assert link.is_symlink()
    assert "already pinned" in demur_says("upgrade", old).out
    assert not link.is_symlink()


@pytest.mark.parametrize("edited", ["stages/stress.py", "stages/score.py"])
def test_an_edit_keeps_the_retired_stage_running(old, edited):
    (old / edited).write_text(
        (old / edited).read_text().replace("with stage(", "print(1)\nwith stage(")
    )
    names = (
        "dvc.yaml",
        ".dvcignore",
        *(f"stages/{n}.py" for n in ("configure", "score", "stress")),
    )
    before = [(old / name).read_text() for name in names]
    assert "print(1)" in "".join(before)
    said = demur_says("upgrade", old)
    assert (said.status, [(old / name).read_text() for name in names]) == (1, before)
    assert all(f"goes to {name}.new" in said.out for name in names[:-1])
    assert (old / "stages/dump.py").read_text() == contents("stages")["stages/dump.py"]
    for beside in list(old.rglob("*.new")):
        beside.rename(beside.with_suffix(""))
    said = demur_says("upgrade", old)
    assert (said.status, "no longer uses stages/stress.py" in said.out) == (1, True)


def test_the_lock_of_an_upgraded_project_is_read_without_the_retired_stage(old):
    lock = yaml.safe_load((old / "dvc.lock").read_text())
    assert "stress" in locked_stages(yaml.safe_dump(lock))
    lock["stages"]["score"]["outs"].append({"path": "results/stress.json", "md5": "newer"})
    assert outputs(locked_stages(yaml.safe_dump(lock)))["results/stress.json"] == "newer"


def test_a_later_project_is_merged_from_its_own_pin(tmp_path):
    init(tmp_path, None, None)
    assert mismatch(tmp_path) is None
    pin = json.loads((tmp_path / "demur.lock").read_text())
    pin["code"], pin["files"]["conf/retired.yaml"] = "earlier", ["old: 1", ""]
    pin["files"]["conf/config.yaml"].insert(0, "# An earlier remark.")
    (tmp_path / "conf/retired.yaml").write_text("old: 1\n")
    (tmp_path / "conf/config.yaml").write_text("\n".join(pin["files"]["conf/config.yaml"]))
    edit(tmp_path / "conf/config.yaml", "bins: 15", "bins: 20")
    (tmp_path / "demur.lock").write_text(json.dumps(pin | {"version": "99.0"}))
    assert "newer than this demur" in demur_says("upgrade", tmp_path).err
    (tmp_path / "demur.lock").write_text(json.dumps(pin))
    assert "code earlier" in mismatch(tmp_path)
    assert demur_says("upgrade", tmp_path).status == 0
    expected = contents("conf")["conf/config.yaml"].replace("bins: 15", "bins: 20")
    assert (tmp_path / "conf/config.yaml").read_text() == expected
    assert not (tmp_path / "conf/retired.yaml").exists()


def test_another_folder_is_refused(tmp_path):
    assert "not a demur project" in demur_says("upgrade", tmp_path).err
    assert not list(tmp_path.iterdir())
