import resource
import subprocess
import sys

import pytest
import yaml
from ruamel.yaml import YAML

from demur.pipeline.template import contents, template_root
from demur.steps.configure import from_overrides, from_params
from tests.samples import demur_says, predictions

SAVED = predictions(60)


@pytest.fixture
def saved(tmp_path):
    SAVED.to_csv(path := tmp_path / "saved.csv", index=False)
    return path


def git(folder, *words):
    return subprocess.check_output(["git", *words], cwd=folder, text=True)


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    assert "Kept your .gitignore" in demur_says("init", tmp_path).out
    assert (tmp_path / "data/demo/dvc.yaml").exists()
    (tmp_path / "params.yaml").write_text("mine")
    assert demur_says("init", tmp_path).status == 2
    assert (tmp_path / ".gitignore").read_text() == (tmp_path / "params.yaml").read_text() == "mine"


def test_overrides_mean_in_params_what_they_mean_to_audit(tmp_path):
    overrides = [
        *("policy=cautious", "engine=dask", "engine.workers=3", "policy.reviews_per_100=15"),
        *("policy.max_risk=1e-5", "policy.costs={No: 20, 010: 2, 1e3: 3}", "policy.costs.a.b=4"),
        *("policy.review_sources=[on, café]", "split.salt=0o7", "+stress.blur=[]"),
        *("inputs.label_map={off: 1.10, 'a: #b': null}", "inputs.unlabelled=true"),
        *("inputs.columns.label=y", "inputs.columns.image=C:\\1 # 'x'", "tracking.experiment=yes"),
    ]
    assert demur_says("init", tmp_path, *overrides).status == 0
    given = from_overrides(template_root() / "conf", overrides, tmp_path)
    read = from_params(tmp_path / "conf", tmp_path / "params.yaml")
    paths = {"inputs": {"model", "receipts"}}
    assert read.model_dump(exclude=paths) == given.model_dump(exclude=paths)
    assert read.policy.costs == {"No": 20, "010": 2, "1e3": 3, "a.b": 4}
    text = (tmp_path / "params.yaml").read_text("utf-8")
    assert YAML(typ="safe").load(text) == yaml.safe_load(text)
    assert "\n  reviews_per_100: 15  # null for no limit" in text
    for line in contents("params.yaml")["params.yaml"].splitlines():
        assert line.partition("#")[2] in text


def test_a_reference_to_the_environment_stays_one(tmp_path, monkeypatch):
    monkeypatch.setenv("STORE", "postgresql://me:secret@host/db")
    assert demur_says("init", tmp_path, "tracking.uri=${oc.env:STORE}").status == 0
    assert "secret" not in (tmp_path / "params.yaml").read_text()
    assert "secret" in from_params(tmp_path / "conf", tmp_path / "params.yaml").tracking.uri


@pytest.mark.parametrize(
    ("table", "words", "message"),
    [
        (SAVED, ["policy.review_per_100=5"], "Did you mean policy.reviews_per_100"),
        (SAVED, ["model=x"], "--model PATH"),
        (SAVED, ["policy.costs={nothing: 2}"], "'nothing'"),
        (SAVED.drop(columns="label"), ["--copy"], "label"),
        (SAVED.assign(label=["other", *SAVED.label[1:]]), [], "inputs.label_map"),
    ],
)
def test_what_a_run_would_refuse_leaves_nothing_behind(tmp_path, saved, table, words, message):
    table.to_csv(saved, index=False)
    said = demur_says("init", tmp_path / "new/study", "--predictions", saved, *words)
    assert (said.status, [*tmp_path.iterdir()]) == (2, [saved])
    assert message in said.err


def test_overrides_count_in_the_check_and_outside_files_are_named(tmp_path, saved):
    SAVED.rename(columns={"label": "mine"}).to_csv(saved, index=False)
    said = demur_says("init", tmp_path / "s", "--predictions", saved, "inputs.columns.label=mine")
    assert f"`demur collect` will add reviewed receipts to {saved} itself" in said.out
    assert "teammate" in said.out and "--copy" in said.out


@pytest.mark.parametrize(
    ("limit", "message"), [(10, "File size limit exceeded"), (6000, "File too large: '")]
)
@pytest.mark.workflow
def test_a_failed_write_is_named_and_undone(tmp_path, limit, message):
    done = subprocess.run(
        [sys.executable, "-B", "-m", "demur", "init", "new/study"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert (done.returncode, [*tmp_path.iterdir()]) == (2, [])
    assert message in done.stderr


def test_an_enclosing_repository_is_used_unless_it_ignores_the_folder(tmp_path, saved):
    git(tmp_path, "init", "-q")
    (tmp_path / ".gitignore").write_text("*.lock\nresults/\nmodels/\n/scratch/\n")
    said = demur_says("init", project := tmp_path / "ml/review", "--predictions", saved).out
    assert f"part of the git repository {tmp_path}" in said and not (project / ".git").exists()
    assert yaml.safe_load((project / "params.yaml").read_text())["receipts"] == "../../saved.csv"
    shared = {"demur.lock", "dvc.lock", "results/metrics.json", "models/v2.dvc"}
    private = {"results/bundle.json", "models/mine.pt"}
    for name in shared | private:
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).touch()
    seen = set(git(project, "ls-files", "--others", "--exclude-standard").split())
    assert seen & (shared | private) == shared
    assert "got one of its own" in demur_says("init", tmp_path / "scratch").out
    assert (tmp_path / "scratch/.git").is_dir()


def test_an_error_budget_alone_is_told_of_the_capacity_that_stays(tmp_path):
    said = demur_says("init", tmp_path / "a", "policy.max_risk=0.1").out
    assert "also limits the reviews to 10 per 100" in said
    alone = demur_says("init", tmp_path / "b", "policy.max_risk=0.1", "policy.reviews_per_100=null")
    assert "limits the reviews" not in alone.out
    assert "reviews_per_100: null" in (tmp_path / "b/params.yaml").read_text()
