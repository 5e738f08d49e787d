import runpy
import shutil
import subprocess
import sys

import pytest
import yaml

from demur.pipeline.graph import STAGES
from demur.pipeline.init import init
from demur.pipeline.template import template_root
from demur.steps.results import Results
from tests.samples import predictions

ROOT = template_root()


def test_dvc_yaml_is_the_declared_graph():
    listed = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]
    assert list(listed) == [stage.name for stage in STAGES]
    for stage, found in zip(STAGES, listed.values(), strict=True):
        assert found["cmd"] == f"python {stage.script}"
        assert found["deps"] == [*(f"results/{name}" for name in stage.inputs), *stage.project]
        assert found["outs"] + found.get("metrics", []) == [
            *(f"results/{name}" for name in stage.writes),
            *({f"results/{name}": {"cache": False}} for name in stage.uncached),
        ]


@pytest.mark.parametrize(
    ("stage", "spared"), [("configure", "pyarrow"), ("report", "pyarrow"), ("score", "PIL")]
)
def test_a_stage_starts_without_what_it_does_not_use(stage, spared):
    code = "import runpy, sys; runpy.run_path(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, ROOT / f"stages/{stage}.py"])
    assert {"demur.pipeline.stage", spared, "mlflow", "torch"}.intersection(
        loaded.decode().split()
    ) == {"demur.pipeline.stage"}


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_each_stage_needs_only_its_inputs_and_writes_only_its_outputs(tmp_path, monkeypatch):
    predictions(300).to_csv(saved := tmp_path / "saved.csv", index=False)
    init(tmp_path, saved, saved)
    monkeypatch.chdir(tmp_path)
    for stage in STAGES[:-1]:
        alone = tmp_path / stage.name
        for name in (each.replace("${score.split}", "test") for each in stage.inputs):
            (alone / name).parent.mkdir(parents=True, exist_ok=True)
            source = tmp_path / "all" / name
            (shutil.copytree if source.is_dir() else shutil.copy)(source, alone / name)
        given = files_in(alone)
        runpy.run_path(stage.script)["main"](Results(alone))
        assert all(name.startswith(stage.outputs) for name in files_in(alone) - given)
        assert all((alone / name).exists() for name in stage.outputs)
        shutil.copytree(alone, tmp_path / "all", dirs_exist_ok=True)
