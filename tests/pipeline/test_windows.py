"""What Windows does otherwise: no symbolic links, backslashes, and code pages."""

import json
import os
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

from demur import InputError
from demur.pipeline import freshness
from demur.pipeline.init import init
from demur.project.stage import link_library
from tests.samples import predictions


def status_on_windows(monkeypatch, stage, kind, path, state):
    status = {stage: [{kind: {str(PureWindowsPath(path)): state}}]}
    done = subprocess.CompletedProcess([], 0, json.dumps(status), "")
    monkeypatch.setattr(freshness, "run", lambda *command: done)


def test_dvcs_status_is_read_with_backslashes(tmp_path, monkeypatch):
    init(tmp_path, None, None)
    status_on_windows(monkeypatch, "report", "changed outs", "results/environment.json", "modified")
    freshness.require_fresh(tmp_path / "results")
    status_on_windows(monkeypatch, "threshold", "changed outs", "results/bundle.json", "deleted")
    with pytest.raises(InputError, match=r"because of 'results/bundle\.json'"):
        freshness.require_fresh(tmp_path / "results")


def test_a_project_of_the_first_release_gets_a_file_in_place_of_its_link(tmp_path):
    (installed := tmp_path / "version.py").write_text("theirs")
    (library := tmp_path / "library").symlink_to(installed)
    link_library(library)
    assert (library.is_symlink(), library.is_file()) == (False, True)
    assert installed.read_text() == "theirs"


def test_a_stage_prints_names_that_the_code_page_lacks(tmp_path):
    code = "from demur.pipeline.stage import run_stage; run_stage('report', lambda _: 'é \\u5e97')"
    said = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert said.decode("cp1252").strip() == "é \\u5e97"


@pytest.mark.workflow
def test_a_project_is_made_and_upgraded_without_the_default_encoding(tmp_path):
    predictions(50).to_csv(saved := tmp_path / "reçus.csv", index=False)
    strict = [sys.executable, "-X", "warn_default_encoding", "-W", "error::EncodingWarning"]
    for command in (["init", ".", "--predictions", saved], ["upgrade"]):
        subprocess.run([*strict, "-m", "demur", *command], cwd=tmp_path, check=True)
    assert Path(tmp_path, "params.yaml").read_text("utf-8").count('"reçus.csv"') == 2
