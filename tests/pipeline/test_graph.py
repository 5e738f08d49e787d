import runpy
import shutil
import subprocess
import sys

import yaml

from demur.pipeline.graph import COMPUTING, STAGES, script
from demur.pipeline.init import init
from demur.pipeline.template import template_root
from demur.steps.results import Results
from tests.samples import predictions

ROOT = template_root()
LISTED = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]


def in_results(stage, *kinds):
    """The paths that dvc.yaml lists for a stage, within results/."""
    listed = (entry for kind in kinds for entry in LISTED[stage].get(kind, []))
    paths = (entry if isinstance(entry, str) else next(iter(entry)) for entry in listed)
    within = (path.removeprefix("results/") for path in paths if path.startswith("results/"))
    return tuple(path.replace("${score.split}", "test") for path in within)


def test_dvc_yaml_runs_the_stages_in_order_and_each_depends_on_the_code():
    assert tuple(LISTED) == STAGES
    for name, stage in LISTED.items():
        assert stage["cmd"] == f"python {script(name)}"
        code = [f"results/config/code/{name}.txt"] if name in COMPUTING else ["stages", "src/demur"]
        assert {*code} <= {*stage["deps"]}


def test_whatever_a_stage_writes_is_logged_again_when_it_changes():
    written = (path for name in STAGES[:-1] for path in in_results(name, "outs", "metrics"))
    assert {path.split("/")[0] for path in written} == {*in_results("track", "deps")}


def test_no_computing_stage_starts_with_dvc_mlflow_or_torch():
    code = "import runpy, sys; [*map(runpy.run_path, sys.argv[1:])]; print(*sys.modules)"
    scripts = [ROOT / script(name) for name in STAGES[:-1]]
    loaded = subprocess.check_output([sys.executable, "-c", code, *scripts], text=True).split()
    assert {"demur.steps.score", "dvc", "mlflow", "torch"} & {*loaded} == {"demur.steps.score"}


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_each_stage_needs_only_its_inputs_and_writes_only_its_outputs(tmp_path, monkeypatch):
    predictions(300).to_csv(saved := tmp_path / "saved.csv", index=False)
    init(tmp_path, saved, saved)
    monkeypatch.chdir(tmp_path)
    for stage in STAGES[:-1]:
        alone, outputs = tmp_path / stage, in_results(stage, "outs", "metrics")
        for name in in_results(stage, "deps"):
            (alone / name).parent.mkdir(parents=True, exist_ok=True)
            source = tmp_path / "all" / name
            (shutil.copytree if source.is_dir() else shutil.copy)(source, alone / name)
        given = files_in(alone)
        runpy.run_path(script(stage))["main"](Results(alone))
        assert all(name.startswith(outputs) for name in files_in(alone) - given)
        assert all((alone / name).exists() for name in outputs)
        shutil.copytree(alone, tmp_path / "all", dirs_exist_ok=True)
