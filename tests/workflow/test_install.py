"""Outside the checkout, in new environments."""

import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from mlflow.models import Model

import demur
from demur.pipeline.init import init
from demur.tracking.model import save_model
from tests.live.loop import STUDY, day_of, decided, filled, policy_in
from tests.samples import audit, predictions
from tests.workflow.environments import Environment
from tests.workflow.projects import (
    ROOT,
    Project,
    assert_all_decide_alike,
    copy_checkout,
    free_port,
    how_to,
    invoke,
)

pytestmark = [pytest.mark.workflow, pytest.mark.xdist_group("install")]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    source = copy_checkout(tmp_path_factory.mktemp("install") / "source")
    source.sh("git init -q && git add -A && git commit -qm start")
    (source.root / "stages/__pycache__").mkdir()
    (source.root / "stages/__pycache__/dump.pyc").touch()
    source.sh("python -m build --wheel --no-isolation")
    (source.wheel,) = source.root.glob("dist/*.whl")
    return source


@pytest.fixture(scope="module")
def user(source):
    user = Environment(source.root.parent / "user")
    user.install(f"git+{source.root.as_uri()}")
    predictions().to_csv(user.root / "saved.csv", index=False)
    return user


def test_the_wheel_holds_one_package_and_no_litter(source):
    with zipfile.ZipFile(source.wheel) as wheel:
        names = wheel.namelist()
    assert {name.split("/")[0] for name in names} == {
        "demur",
        f"demur-{demur.__version__}.dist-info",
    }
    assert "demur/template/stages/dump.py" in names
    assert not [name for name in names if name.endswith((".pyc", ".lock"))]


def collects_unless_a_stage_makes_the_study(user, tmp_path):
    day, study = day_of("monday", 60), Project(tmp_path / "study", user.scripts)
    decided(policy_in(tmp_path / "policy"), day, tmp_path / "batch")
    filled(tmp_path / "batch", day).to_csv(tmp_path / "answers.csv", index=False)
    study.root.mkdir()
    STUDY.to_csv(saved := study.root / "saved.csv", index=False)
    init(study.root, saved, saved)
    study.sh("demur collect ../batch ../answers.csv")
    assert len(pd.read_csv(saved)) > len(STUDY)
    Project(study.root).sh(
        "dvc stage add -q -n make -o saved.csv touch saved.csv && dvc repro make"
    )
    assert "extra `workflow`" in study.sh("demur collect ../batch ../answers.csv", status=2)


def test_a_plain_install_and_then_the_extra(source, user, tmp_path):
    assert user.sh("demur --version") == f"demur {demur.__version__}\n"
    assert "Budget met" in user.sh("demur audit saved.csv --out audit")
    assert ",accept," in user.sh("demur decide audit/bundle.json saved.csv")
    for command in ("init study", "verify", "promote"):
        advice = user.sh(f"demur {command}", status=2)
        assert "extra `workflow`" in advice
    collects_unless_a_stage_makes_the_study(user, tmp_path)

    user.install(f"--force-reinstall --no-deps {source.wheel}")
    user.sh("demur audit saved.csv --out again && demur decide again/bundle.json saved.csv")
    user.borrow("demur[workflow]")
    pip = f"{sys.executable} -m pip --python {user.scripts}/python"
    source.sh(advice.split("In a clone of demur, run: ")[1].replace("pip", pip, 1))
    assert not (user.packages / "onnxruntime").exists()
    user.sh("demur init study --predictions saved.csv")
    study = Project(user.root / "study", user.scripts)
    assert (study.root / "constraints.txt").read_text() == (ROOT / "constraints.txt").read_text()
    teammate = how_to("pipeline.md", "Installing").split("\n\n")[1]
    where = {
        "DEMUR_REPOSITORY": f"file://localhost{source.root}",
        "COMMIT": source.sh("git rev-parse HEAD").strip(),
    }
    assert "already pinned" in study.sh(teammate.replace("pip", pip, 1), **where)
    assert study.repro()[-1] == "track"
    assert [run.info.status for run in study.runs()] == ["FINISHED"]
    assert study.repro() == []
    (version,) = user.root.glob("venv/lib/*/site-packages/demur/version.py")
    version.write_text('__version__ = "99.0"\n')
    assert study.sh("demur upgrade").startswith(f"Moved from demur {demur.__version__}")
    assert study.repro("dump") == ["configure", "dump"]


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("serving") / "light")


@pytest.mark.parametrize("data", ["synthetic", "real"])
def test_the_model_serves_from_its_own_requirements(light, tmp_path, request, data):
    table = predictions()
    if data == "real":
        path = request.getfixturevalue("real") / "receipt_lines.csv"
        table = pd.read_csv(path)
    audit(tmp_path, table, "policy.reviews_per_100=50")
    save_model(tmp_path / "bundle.json", model := tmp_path / "model", Model())
    light.borrow(*Path(model, "requirements.txt").read_text().split())
    light.install(f"-r {model}/requirements.txt")
    assert not list(light.root.glob("venv/lib/*/site-packages/torch")) + list(
        light.root.glob("venv/lib/*/site-packages/demur*")
    )
    port = free_port()
    with light.serving(
        f"mlflow models serve -m {model} --env-manager local -h 127.0.0.1 -p {port}", port
    ) as address:
        assert_all_decide_alike(tmp_path, table, address, tmp_path)
        logit, few = (
            table.columns[-1],
            table.drop_duplicates("receipt_id")[:3].reset_index(drop=True),
        )
        few.loc[0, logit], few.loc[1, "receipt_id"] = None, None
        answers = invoke(address, few).json()["predictions"]
        assert [answer["decision"] == "reject" for answer in answers] == [True, True, False]
        assert answers[0]["confidence"] is None
        for malformed in (few.drop(columns=logit), few.assign(**{logit: "high"})):
            refusal = invoke(address, malformed)
            assert (refusal.status_code, logit in refusal.text) == (400, True)
