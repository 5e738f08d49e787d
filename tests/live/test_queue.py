"""`demur decide --out`."""

import json
import resource
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from demur import Bundle
from demur.live.decide import label_studio
from demur.statistics.splitting import lottery
from demur.statistics.staffing import work_like
from tests.live.loop import LOGITS, as_text, day_of, decided, policy_in
from tests.samples import demur_says, read_json

DAY = day_of("mon", 600)


def tasks_in(batch):
    return [task for path in sorted(batch.glob("label-studio/*.json")) for task in read_json(path)]


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("policy.unit=image",),
        ("policy.fuse=true", "policy.costs={fuel: 20}", "calibrator=bias"),
        ("policy.review_sources=[scanner]", "policy.reviews_per_100=60"),
    ],
)
@pytest.mark.workflow
def test_the_queue_holds_reviews_rejects_and_a_blind_sample(tmp_path, options):
    policy, day = policy_in(tmp_path / "policy", *options), DAY.copy()
    day.loc[7, "logit_fuel"] = np.nan
    decided(policy, day, batch := tmp_path / "batch")
    bundle, rows = Bundle.load(policy / "bundle.json"), as_text(batch / "decisions.csv")
    printed = pd.DataFrame(demur_says("decide", policy, batch.with_suffix(".parquet")).rows)
    assert rows.iloc[:, :6].equals(printed)
    again = pd.DataFrame(demur_says("decide", policy, batch / "records.parquet").rows)
    assert again[["confidence", "decision"]].equals(rows[["confidence", "decision"]])

    rows["drawn"] = lottery(rows.receipt_id, "spot check demur") < 0.3
    queue = as_text(batch / "queue.csv").merge(rows, on="image", suffixes=("", "_real"))
    assert set(queue.image) == set(rows.image[rows.drawn | (rows.decision != "accept")])
    assert set(queue.label) == {""}
    blind = queue[queue.drawn & (queue.decision != "reject")]
    assert set(blind.decision) == {"accept", "review"}
    assert {*blind.reason, *blind.predicted, *blind.confidence} == {"sample", ""}
    places = [blind.index[blind.decision == kind] for kind in ("accept", "review")]
    assert stats.mannwhitneyu(*places).pvalue > 0.001
    assert (
        stats.kstest(blind.drop_duplicates("receipt_id").index / len(queue), "uniform").pvalue
        > 0.001
    )

    rest = queue[~queue.drawn]
    assert rest.reason.equals(rest.reason_real)
    cost = rest.predicted.map(bundle.policy.costs or {}).fillna(1)
    doubt = cost * (1 - pd.to_numeric(rest.confidence)) + 100 * rest.reason.str.contains(
        "held|disagree"
    )
    units = doubt.fillna(np.inf).groupby(
        rest[bundle.unit.replace("receipt", "receipt_id")], sort=False
    )
    assert units.max().is_monotonic_decreasing

    by_receipt = {task["data"]["receipt_id"]: task for task in tasks_in(batch)}
    assert len(by_receipt) == len(tasks_in(batch)) == queue.receipt_id.nunique()
    assert not [name for name in blind.receipt_id if "predictions" in by_receipt[name]]
    for row in (
        rest[rest.decision == "review"].drop_duplicates("receipt_id", keep=False).itertuples()
    ):
        (result,) = by_receipt[row.receipt_id]["predictions"][0]["result"]
        assert result["value"] == {"choices": [row.predicted]}


def test_the_load_is_held_to_the_number_to_staff_for(policy, tmp_path):
    staff_for = read_json(policy / "plan.json")["staff_for"]
    assert work_like(Bundle.load(policy / "bundle.json").validation.overall, 1000, 0.3) == staff_for
    day = day_of("tue", 1000)
    assert f"within the {staff_for} to staff for" in decided(policy, day, tmp_path / "usual").out
    day[LOGITS] *= 0.3
    assert f"above the {staff_for} to staff for" in decided(policy, day, tmp_path / "hard").out


def test_a_receipt_with_more_images_than_were_promised_is_named(tmp_path):
    policy = policy_in(tmp_path / "policy", "policy.unit=image", "policy.max_images=3")
    assert "max_images" not in decided(policy, DAY, tmp_path / "usual").out
    long = DAY.assign(receipt_id=DAY.receipt_id.mask(DAY.index < 9, "long"))
    assert "'long' has 9 images, but `max_images` is 3" in decided(policy, long, tmp_path / "b").out


def test_a_folder_with_answers_is_never_overwritten(policy, tmp_path):
    decided(policy, DAY, batch := tmp_path / "batch")
    (batch / "queue.csv").write_text("filled in")
    assert "left as it is" in decided(policy, DAY, batch).out
    DAY[:50].to_csv(other := tmp_path / "other.csv")
    assert "another batch" in demur_says("decide", policy, other, "--out", batch).err
    assert "holds other files" in demur_says("decide", policy, other, "--out", tmp_path).err
    assert (batch / "queue.csv").read_text() == "filled in"
    (batch / "batch.json").write_text(json.dumps({"format_version": 3}))
    assert "newer format 3" in demur_says("monitor", policy, batch).err


def test_tasks_are_cut_into_files_and_crops_get_a_task_each(tmp_path, monkeypatch):
    crops = DAY.assign(receipt_id=DAY.index // 6)
    policy = tmp_path / "policy"
    shutil.copytree(policy_in(tmp_path / "photos"), policy)
    crops.to_csv(tmp_path / "crops.csv")
    demur_says("audit", tmp_path / "crops.csv", "--out", policy, "policy.reviews_per_100=50")
    monkeypatch.setattr(label_studio, "FILE_BYTES", 5000)
    decided(policy, crops, batch := tmp_path / "batch")
    assert 3000 < max(path.stat().st_size for path in batch.glob("label-studio/*")) < 5010
    assert [task["data"]["item"] for task in tasks_in(batch)] == as_text(
        batch / "queue.csv"
    ).item.tolist()


def decide_command(policy, day, out):
    return [sys.executable, "-m", "demur", "decide", policy, day, *(["--out", out] if out else [])]


@pytest.mark.workflow
def test_of_two_days_decided_into_one_folder_at_once_one_is_refused(policy, tmp_path):
    days = {name: day_of(name, 5000) for name in ("mon", "tue")}
    for name, day in days.items():
        day.to_parquet(tmp_path / f"{name}.parquet")
    running = {
        name: subprocess.Popen(decide_command(policy, f"{name}.parquet", "batch"), cwd=tmp_path)
        for name in days
    }
    by_status = {process.wait(): name for name, process in running.items()}
    assert set(by_status) == {0, 2}
    for name in ("decisions.parquet", "records.parquet"):
        assert pd.read_parquet(tmp_path / "batch" / name).image.equals(days[by_status[0]].image)
    assert as_text(tmp_path / "batch/queue.csv").image.str.startswith(by_status[0]).all()


def test_a_batch_folder_keeps_itself_out_of_git(policy, tmp_path):
    def git(*words):
        return subprocess.check_output(["git", *words], cwd=tmp_path, text=True)

    git("init", "--quiet")
    decided(policy, DAY, tmp_path / "monday")
    git("add", "-A")
    assert git("ls-files") == "monday.parquet\n"


@pytest.mark.workflow
@pytest.mark.parametrize(
    ("out", "named"), [("batch", "batch/decisions.parquet"), (None, "standard output")]
)
def test_a_write_past_a_size_limit_is_named_and_can_be_tried_again(policy, tmp_path, out, named):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))

    DAY.to_parquet(tmp_path / "day.parquet")
    with (tmp_path / "printed.csv").open("w") as printed:
        command, how = (
            decide_command(policy, "day.parquet", out),
            {"cwd": tmp_path, "stdout": printed},
        )
        done = subprocess.run(command, **how, stderr=-1, text=True, preexec_fn=limit)
        assert (done.returncode, done.stderr) == (
            2,
            f"demur: [Errno 27] File too large: '{named}'\n",
        )
        assert subprocess.run(command, **how).returncode == 0
