"""Edits of a project's inputs, by hand or by `collect`, which DVC must neither miss nor undo."""

import re
import shutil

import pandas as pd
import pytest
import yaml

from demur.inputs.dataset import Dataset
from demur.pipeline.init import init
from demur.pipeline.stage import VERIFYING
from tests.live.loop import STUDY, day_of, decided, filled, policy_in
from tests.workflow.projects import SAVED, Project

pytestmark = pytest.mark.workflow
COLLECT = "collect ../batch ../answers.csv"


@pytest.fixture(scope="module")
def answered(tmp_path_factory):
    """A folder with a decided batch and its answers."""
    folder, day = tmp_path_factory.mktemp("answered"), day_of("monday", 60)
    decided(policy_in(folder / "policy"), day, folder / "batch")
    filled(folder / "batch", day).to_csv(folder / "answers.csv", index=False)
    return folder


@pytest.fixture
def study(answered, tmp_path, monkeypatch):
    """A project that has not run, beside that batch. Its receipts are made/all/study.csv."""
    monkeypatch.setenv(VERIFYING, "1")  # a failed stage then takes no seconds to make a store
    shutil.copytree(answered, tmp_path, dirs_exist_ok=True)
    (saved := tmp_path / "study/made/all/study.csv").parent.mkdir(parents=True)
    STUDY.to_csv(saved, index=False)
    init(tmp_path / "study", saved, saved)
    shutil.copy(saved, tmp_path / "study/raw.csv")
    return Project(tmp_path / "study")


def receipts_in(path):
    return pd.read_csv(path, dtype=str).receipt_id.nunique()


def during(project, stage, command):
    """Have the stage's script run a command once, after its work and before its process ends."""
    (project.root / ".once").touch()
    script = f"if [ -e .once ]; then rm .once; {command}; fi"
    call = f"(main(results), __import__('os').system({script!r}))[0]"
    project.edit(f"stages/{stage}.py", f'"{stage}", main)', f'"{stage}", lambda results: {call})')


def test_a_label_that_collect_corrects_during_the_dump_reaches_the_result(study):
    study.demur(COLLECT)
    grown = pd.read_csv(study.root / "made/all/study.csv", dtype=str).iloc[-1]
    answers = pd.read_csv(study.root.parent / "answers.csv", dtype=str)
    other = next(name for name in STUDY.label if name != grown.label)
    answers.loc[answers.receipt_id == grown.receipt_id, "label"] = other
    answers.to_csv(study.root.parent / "answers.csv", index=False)
    during(study, "dump", f"demur {COLLECT} --correct")
    said = study.sh("dvc repro", status=255)
    assert "'made/all/study.csv' changed while this stage ran" in said
    assert "from the stage dump on" in study.demur("promote", status=2)
    assert study.repro("dump") == ["dump"]
    dumped = Dataset.load(study.root / "results/dump")
    assert dumped.signature.classes[dumped.labels[-1]] == other != grown.label


@pytest.mark.parametrize(
    ("stage", "edit", "named"),
    [
        (
            "configure",
            "sed -i s/0.95/0.99/ params.yaml; rm conf/*/light.yaml",
            "conf', 'params.yaml",
        ),
        ("dump", "cp ours.txt .old; echo 2 > ours.txt; cat .old > ours.txt", "ours.txt"),
    ],
)
def test_a_stage_whose_input_changes_meanwhile_runs_again(study, stage, edit, named):
    (study.root / "ours.txt").write_text("1\n")
    study.edit("dvc.yaml", "      - ${model}\n", "      - ${model}\n      - ours.txt\n")
    during(study, stage, edit)
    assert f"'{named}' changed while this stage ran" in study.sh(f"dvc repro {stage}", status=255)
    assert study.repro(stage) == [stage]


def after(project, stage, command):
    """Have a command run once, when the stage's process has ended and before DVC hashes."""
    (project.root / ".once").touch()
    script = f"python stages/{stage}.py"
    project.edit("dvc.yaml", script, f"{script} && if [ -e .once ]; then rm .once; {command}; fi")


def test_an_edit_just_after_the_dump_stops_the_next_stage(study):
    after(study, "dump", "sed -i 2d made/all/study.csv")
    said = study.sh("dvc repro split", status=255)
    assert "'made/all/study.csv' changed just as the stage dump ended" in said
    study.sh(re.search(r"Run `(.+?)`, and then `dvc repro`", said)[1] + " && dvc repro split")
    assert len(pd.read_parquet(study.root / "results/dump/rows.parquet")) == len(STUDY) - 1


def test_a_result_is_not_promoted_though_dvc_takes_a_late_edit_as_seen(project):
    after(project, "configure", "sed -i s/0.95/0.99/ params.yaml")
    assert project.repro("report") == ["configure"]
    assert "'params.yaml' changed just as the stage configure" in project.demur("promote", status=2)


def test_going_back_after_a_partial_run_is_no_late_edit(project):
    SAVED[1:].to_csv(project.root / "saved.csv", index=False)
    project.repro("dump")
    project.sh("git checkout -q saved.csv")
    assert project.repro() == []
    project.demur("compare results results")


def making(output, source="raw.csv", copy="made/all/study.csv", **more):
    command = f"mkdir -p $(dirname {copy}) && cp {source} {copy}"
    return {"cmd": command, "deps": [source], "outs": [output], **more}


MAKERS = {
    "a folder above it": ("dvc.yaml", making("made")),
    "wdir": ("dvc.yaml", making("all/study.csv", "../raw.csv", "all/study.csv", wdir="made")),
    "foreach, in a pipeline beside it": (
        "pipelines/dvc.yaml",
        {"foreach": ["all"], "do": making("made/${item}", wdir="..")},
    ),
}


def add_maker(study, file, stage):
    (path := study.root / file).parent.mkdir(exist_ok=True)
    pipeline = study.read(file) if path.exists() else {"stages": {}}
    pipeline["stages"]["prepare"] = stage
    path.write_text(yaml.safe_dump(pipeline))


@pytest.mark.parametrize("kind", MAKERS)
def test_a_study_that_a_stage_makes_keeps_what_is_collected(study, kind):
    add_maker(study, *MAKERS[kind])
    assert "is due to run again" in study.demur(COLLECT, status=2)
    study.sh(f"dvc repro {MAKERS[kind][0]}:prepare")
    study.demur(COLLECT)
    assert (grown := receipts_in(study.root / "made/all/study.csv")) > STUDY.receipt_id.nunique()
    study.sh(f"dvc repro {MAKERS[kind][0]}:prepare")
    assert receipts_in(study.root / "made/all/study.csv") == grown


def test_a_stage_further_up_that_is_due_refuses_the_answers(study):
    add_maker(study, "dvc.yaml", making("made"))
    first = {"stages": {"export": making("raw.csv", "first.csv", "./raw.csv", wdir="..")}}
    (study.root / "export").mkdir()
    (study.root / "export/dvc.yaml").write_text(yaml.safe_dump(first))
    study.sh("cp raw.csv first.csv && dvc repro prepare && sed -i 2d first.csv")
    assert "is due to run again" in study.demur(COLLECT, status=2)
    assert receipts_in(study.root / "made/all/study.csv") == STUDY.receipt_id.nunique()


def test_a_link_to_the_output_of_another_repository_keeps_what_is_collected(study):
    (other := Project(study.root.with_name("data"))).root.mkdir()
    add_maker(other, "dvc.yaml", making("made"))
    other.sh("cp ../study/raw.csv . && dvc init -q --no-scm && dvc repro")
    study.sh("rm -r made && ln -s ../data/made made")
    study.demur(COLLECT)
    other.repro()
    assert receipts_in(other.root / "made/all/study.csv") > STUDY.receipt_id.nunique()


@pytest.mark.parametrize("link", ["symlink", "hardlink"])
def test_a_study_that_is_linked_to_dvcs_cache_grows_and_the_cache_does_not(study, link):
    study.sh(f"dvc config cache.type {link} && dvc add -q made")
    cached = lambda: {p: p.read_bytes() for p in study.root.glob(".dvc/cache/files/*/*/*")}  # noqa: E731
    before = cached()
    study.demur(COLLECT)
    assert receipts_in(study.root / "made/all/study.csv") > STUDY.receipt_id.nunique()
    assert cached() == before != {}


def test_answers_wait_while_a_stage_reads_a_study_that_another_made(study):
    add_maker(study, "dvc.yaml", making("made"))
    during(study, "dump", f"demur {COLLECT}")
    assert "any `dvc repro` has ended, collect again" in study.sh("dvc repro dump")
    assert receipts_in(study.root / "made/all/study.csv") == STUDY.receipt_id.nunique()
    study.demur(COLLECT)
    assert study.repro("dump") == ["dump"]
    assert receipts_in(study.root / "made/all/study.csv") > STUDY.receipt_id.nunique()
