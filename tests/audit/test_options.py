"""The policy's options from the command line to the report, the bundle and the other commands."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from pytest import approx
from scipy import stats

import demur
from demur.evaluation.outputs import Calibrated
from demur.files import read_json as read_stored
from demur.inputs.dataset import Dataset
from demur.pipeline.template import template_root
from demur.reporting.settings import setting
from demur.steps.calibrate import calibrate
from demur.steps.configure import from_overrides, from_params
from demur.steps.dump import dump_predictions
from demur.steps.results import Results
from demur.steps.split import split
from demur.steps.threshold import threshold
from tests.samples import audit, demur_says, predictions, read_json

SOURCES = {"phone": (0.57, 1.5), "scanner": (0.4, 3.0), "kiosk": (0.03, 2.0)}
PLAIN = predictions(4000, sources=SOURCES)
TABLE = PLAIN.assign(
    logit_food=PLAIN.logit_food + 6,
    quality_glare=np.random.default_rng(0).standard_normal(len(PLAIN)),
)
EVERY = (
    *("calibrator=auto", "calibrator.by_source=true", "policy.fuse=true", "policy.guard=0.015"),
    *("policy.costs={fuel: 20}", "policy.class_max_risk={travel:0.05}"),
    *("policy.review_sources=[kiosk]", "policy.reviews_per_100=30", "policy.max_risk=0.05"),
)
pytestmark = pytest.mark.xdist_group("options")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("options")
    for name, overrides in {
        "plain": (),
        "every": EVERY,
        "fused": ("policy.fuse=true",),
        "auto": ("calibrator=auto",),
        "costs": ("policy.costs.fuel=20",),
        "auto costs": ("calibrator=auto", "policy.costs={fuel: 20}"),
    }.items():
        assert audit(root / name, TABLE, *overrides).status == 0
    return root


def rows_of(folder, side="test"):
    rows = pd.read_parquet(folder / "predictions.parquet")
    return rows[rows.split == side].assign(wrong=lambda each: each.label != each.predicted)


def keys(metrics):
    return {k: keys(v) if isinstance(v, dict) else None for k, v in metrics.items()}


def test_what_is_reported_is_what_is_served_and_what_was_counted(runs):
    folder, bundle = runs / "every", demur.Bundle.load(runs / "every/bundle.json")
    stored, metrics = rows_of(folder), read_json(folder / "metrics.json")
    decided = pd.DataFrame(
        demur_says("decide", folder / "bundle.json", folder / "records.parquet").rows
    )
    assert decided.predicted.tolist() == stored.predicted.tolist()
    assert decided.confidence.map(float).tolist() == stored.confidence.tolist()
    assert (decided.decision == "accept").tolist() == stored.accepted.tolist()
    reasons = {part.split(":")[0] for reason in decided.reason for part in reason.split("; ")}
    assert reasons >= {"held_source", "unusual_picture", "photos_disagree", "low_confidence"}
    assert not stored[stored.source == "kiosk"].accepted.any()
    assert (stored.groupby("receipt_id")[["predicted", "confidence"]].nunique() == 1).all(axis=None)
    reviewed = rows_of(folder, "validation").query("not accepted").receipt_id.nunique()
    assert bundle.baseline.overall.reviews.hits == reviewed
    assert keys(metrics) == keys(read_json(runs / "plain/metrics.json"))
    assert metrics["test"]["before"] == read_json(runs / "plain/metrics.json")["test"]["before"]
    assert demur_says("monitor", folder / "bundle.json", folder / "records.parquet").status == 0


def test_monitoring_holds_a_class_to_its_limit(runs, tmp_path):
    records, stored = pd.read_parquet(runs / "every/records.parquet"), rows_of(runs / "every")
    mistaken = stored.query("accepted and predicted == 'travel'").receipt_id.unique()[:40]
    records.loc[records.receipt_id.isin(mistaken), "label"] = "food"
    records.to_parquet(tmp_path / "live.parquet")
    said = demur_says("monitor", runs / "every/bundle.json", tmp_path / "live.parquet")
    assert said.status == 1
    assert "answered 'travel' that were checked" in said.out and "a budget of 5%" in said.out


def test_a_receipt_is_decided_alike_alone_and_never_without_its_measures(runs):
    bundle, stored = demur.Bundle.load(runs / "every/bundle.json"), rows_of(runs / "every")
    records = pd.read_parquet(runs / "every/records.parquet")
    for name, images in list(records.groupby("receipt_id"))[:40]:
        alone = bundle.decide_receipt(images[::-1].to_dict("records"))
        first = stored[stored.receipt_id == name].iloc[0]
        assert (alone.predicted, alone.confidence) == (first.predicted, first.confidence)
        assert (alone.decision == "accept") == first.accepted
    sure = {"receipt_id": "r", "source": "phone", "logits": [60, 0, 0], "quality_glare": 0}
    assert bundle.decide(sure).decision == "accept"
    assert bundle.decide(sure | {"quality_glare": None}).reason == "missing_field: quality_glare"
    glaring = bundle.decide_receipt([sure, sure | {"quality_glare": 9}])
    assert glaring.reason == "unusual_picture: quality_glare higher than usual"
    assert "photos_disagree" in bundle.decide_receipt([sure, sure | {"logits": [0, 0, 30]}]).reason
    broken = bundle.decide_receipt([sure, sure | {"logits": [np.nan, 0, 0]}])
    assert (broken.decision, broken.predicted) == ("reject", None)
    assert broken.images[0].confidence == bundle.decide(sure).confidence


def test_the_cost_the_changes_and_the_confusions_can_be_recomputed(runs):
    stored, found = rows_of(runs / "auto costs"), read_json(runs / "auto costs/audit.json")
    paid = stored.predicted.map({"fuel": 20}).fillna(1) * (stored.wrong & stored.accepted)
    cost = found["splits"]["test"]["cost_per_100"]
    assert cost["value"] == approx(100 * paid.groupby(stored.receipt_id).max().mean())
    assert cost["low"] < cost["value"] < cost["high"]
    raw = rows_of(runs / "plain")
    assert found["splits"]["test"]["changes"] == {
        "changed": (raw.predicted != stored.predicted).sum(),
        "to_right": (raw.wrong & ~stored.wrong).sum(),
        "to_wrong": (~raw.wrong & stored.wrong).sum(),
    }
    for name, counted in (("auto costs", "image"), ("fused", "receipt_id")):
        cells = pd.read_csv(runs / name / "tables/confusion.csv").set_index(["label", "predicted"])
        accepted = rows_of(runs / name).query("accepted").groupby(["label", "predicted"])
        assert cells.accepted.to_dict() == accepted[counted].nunique().to_dict()


def test_the_table_of_options_is_what_turning_each_on_or_off_gives(runs):
    def table(name):
        return pd.read_csv(runs / name / "tables/options.csv").set_index("key")

    tried = table("plain")
    assert set(tried.index) == {
        "use.calibrator",
        "calibrator.by_source",
        "policy.fuse",
        "policy.guard",
    }
    for key, name in (("use.calibrator", "auto"), ("policy.fuse", "fused")):
        receipts = rows_of(runs / name, "validation").groupby("receipt_id")
        wrong = 100 * (receipts.wrong.any() & receipts.accepted.all()).mean()
        assert tried.wrong_b[key] == approx(wrong)
        (on,) = table(name).query("on").itertuples()
        assert (on.wrong_a, on.wrong_b) == approx((tried.wrong_a[key], wrong))
    # Fusing is judged against one answer a receipt, which is wrong less often than any photo is.
    assert tried.wrong_a["policy.fuse"] < tried.wrong_a["use.calibrator"]
    assert len(table("every").query("on")) == 7
    flat = rows_of(runs / "plain", "validation")
    paid = flat.predicted.map({"fuel": 20}).fillna(1) * (flat.wrong & flat.accepted)
    saved = table("costs").loc["policy.costs"]
    assert saved.wrong_a == approx(100 * paid.groupby(flat.receipt_id).max().mean())
    assert (
        f"from {saved.wrong_a:.2f} to {saved.wrong_b:.2f}"
        in (runs / "costs/summary.txt").read_text()
    )
    assert "wrong only if its one answer is" in (runs / "fused/summary.txt").read_text()


def test_a_source_is_not_offered_for_review_where_that_does_harm(tmp_path):
    table = predictions(20_000, sources={"phone": (0.93, 2.0), "kiosk": (0.07, 2.0)})
    mislabelled = (table.source == "kiosk") & (table.receipt_id.astype(int) % 8 == 0)
    said = audit(tmp_path, table.assign(label=table.label.mask(mislabelled, "fuel"))).out
    (row,) = (line for line in said.split("\n") if "review_sources" in line)
    assert row.endswith("does harm")
    assert "Note: More answers are wrong than elsewhere" in said
    assert said.startswith("Ready")


def test_compare_decides_on_cost_and_counts_fused_runs_alike(runs):
    said = demur_says("compare", runs / "costs", runs / "auto costs").out
    cost = read_json(runs / "auto costs/audit.json")["splits"]["test"]["cost_per_100"]["value"]
    assert "change in cost per 100" in said
    assert f" {cost:.1f} " in next(line for line in said.split("\n") if line.startswith("cost per"))
    said = demur_says("compare", runs / "plain", runs / "fused").out
    surest = rows_of(runs / "plain").sort_values("confidence").groupby("receipt_id").last()
    assert "judged by one answer a receipt" in said
    assert f"selective risk   {surest[surest.accepted].wrong.mean():.2%}" in said


def test_under_an_error_budget_fusing_is_not_credited_for_its_laxer_count(tmp_path):
    said = audit(tmp_path / "each", PLAIN, "policy.max_risk=0.04").out
    assert next(line for line in said.split("\n") if line.startswith("`fuse")).endswith("leniently")
    audit(tmp_path / "one", PLAIN, "policy.max_risk=0.04", "policy.fuse=true")
    assert "No verdict" in demur_says("compare", tmp_path / "each", tmp_path / "one").out


def test_the_capacity_table_is_each_level_s_own_policy(runs):
    table = pd.read_csv(runs / "plain/tables/capacity.csv")
    receipts = rows_of(runs / "plain", "validation").groupby("receipt_id")
    confidence, wrong = receipts.confidence.min(), receipts.wrong.any()
    assert table.capacity.tolist() == [0, 2, 5, 10, 15, 20, 30, 40, 50, 75]
    for level in table[1:].itertuples():
        chances = stats.binom.cdf(np.arange(len(wrong)), len(wrong), level.capacity / 100)
        k = np.flatnonzero(chances <= 0.05).max()
        accepted = confidence >= np.sort(confidence)[k]
        assert level.threshold == approx(np.sort(confidence)[k], rel=1e-14)
        assert (level.accepted, level.selective_risk) == approx(
            (accepted.sum(), wrong[accepted].mean())
        )
        assert level.staff_for == stats.betabinom.ppf(0.95, 1000, k + 1, len(wrong) - k)


@pytest.mark.workflow
def test_a_missed_class_limit_is_named(tmp_path):
    strict = ("policy.reviews_per_100=3", "policy.class_max_risk={fuel: 0.03, food: 0.0001}")
    said = audit(tmp_path, PLAIN, *strict)
    assert said.status == 1
    assert "The risk of the class 'food' cannot be shown to stay within 0.01%" in said.out
    assert read_json(tmp_path / "metrics.json")["validation"]["reviews_per_100"] < 3
    alone = audit(tmp_path, PLAIN, "policy.class_max_risk={fuel: 0.03}")
    assert "Budget met: at most 3% of the accepted" in alone.out


@pytest.mark.workflow
def test_new_and_blank_sources_count_as_reviews(tmp_path):
    number = PLAIN.receipt_id.astype(int)
    table = PLAIN.assign(source=PLAIN.source.where(number % 7 > 0, "device " + PLAIN.receipt_id))
    table.loc[number % 100 == 1, "source"] = ""
    said = audit(tmp_path, table, "policy=cautious")
    assert said.status == 1
    assert "The holds alone send 1" in said.out
    assert "for blank or new sources" in said.out
    said = audit(tmp_path, table, "policy=cautious", "policy.reviews_per_100=25")
    assert said.status == 0
    assert read_json(tmp_path / "metrics.json")["test"]["reviews_per_100"] == approx(23, abs=3)
    assert "about 15 of them spot checks" in said.out
    assert not rows_of(tmp_path).query("source == ''").accepted.any()
    blank = demur.Bundle.load(tmp_path / "bundle.json").decide(
        {"receipt_id": "r", "logits": [60, 0, 0]}
    )
    assert (blank.decision, blank.reason) == ("review", "unseen_source")


def test_it_says_when_no_source_got_its_own_temperature(tmp_path):
    said = audit(tmp_path, PLAIN[:600], "calibrator=by_source")
    assert "by_source gave no source its own temperature" in said.out


def test_each_source_gets_the_correction_that_it_needs(tmp_path):
    shift = PLAIN.source.map({"phone": 6, "scanner": -12, "kiosk": 0})
    table, nll = PLAIN.assign(logit_food=PLAIN.logit_food + shift), []
    for data, overrides in ((PLAIN, ()), (table, ("calibrator=bias",))):
        audit(tmp_path, data, "calibrator.by_source=true", *overrides)
        nll.append(read_json(tmp_path / "metrics.json")["test"]["nll"])
    sources = demur.Bundle.load(tmp_path / "bundle.json").sources
    assert [bool(sources[name].correction) for name in SOURCES] == [True, True, False]
    assert nll[1] < 1.05 * nll[0]


@pytest.mark.parametrize(
    ("table", "override", "message"),
    [
        (TABLE, "policy.costs={fule: 2}", "names the class 'fule', but the classes are 'food'"),
        (TABLE, "policy.costs={fuel: 0}", "Give a positive number"),
        (TABLE, "policy.costs={fuel: dear}", "'dear'"),
        (TABLE, "policy.costs=20", "as in {amount: 20}"),
        (TABLE, "policy.class_max_risk={fuel: 5}", "such as 0.01"),
        (TABLE, "policy.review_sources=[fax]", "names the source 'fax'"),
        (TABLE.drop(columns="source"), "policy.review_sources=[fax]", "no source column"),
        (PLAIN, "policy.guard=0.015", "needs pictures, or columns"),
        (TABLE.assign(quality_glare=TABLE.quality_glare[:-1]), "policy.guard=0.1", "is empty"),
        (TABLE, "policy.guard=1.5", "policy.guard is 1.5"),
        (TABLE, "policy.max_images=2", "has 3 images"),
        (TABLE, "policy.fuse=true policy.unit=image", "needs the unit receipt"),
        (TABLE.drop(columns="receipt_id"), "policy.fuse=true", "no receipt_id"),
        (TABLE.assign(receipt_id=TABLE.index // 4), "policy.fuse=true", "has the labels '"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_option_gets_one_message(tmp_path, table, override, message):
    said = audit(tmp_path, table[-300:], *override.replace(" policy", "|policy").split("|"))
    assert (said.status, said.err.count("\n")) == (2, 1)
    assert message in said.err


def test_a_suggested_line_reads_back_as_the_names_that_it_holds(tmp_path):
    names = ["amount", "No", "010", "3", "a.b", "café: 50%", "it's, [odd]", "null"]
    costs = dict.fromkeys(names, 2.0)
    lines = [setting("policy.costs", costs), setting("policy.review_sources", names)]
    policy = "".join(f"  {line.split('`')[1]}\n" for line in lines)
    (tmp_path / "params.yaml").write_text(f"model: m\nreceipts: r\npolicy:\n{policy}", "utf-8")
    config = from_params(template_root() / "conf", tmp_path / "params.yaml").policy
    assert (config.costs, config.review_sources) == (costs, names)
    assert yaml.safe_load(policy)["costs"] == costs
    typed = from_overrides(template_root() / "conf", ["policy.costs={010:2,No: 3,é: 4}"], tmp_path)
    assert typed.policy.costs == {"010": 2, "No": 3, "é": 4}


def test_a_stage_script_too_old_for_an_option_is_told_to_upgrade(tmp_path):
    TABLE[:900].to_csv(path := tmp_path / "input.csv")
    config, results = (
        from_overrides(template_root() / "conf", ["policy.fuse=true"], path),
        Results(tmp_path),
    )
    dump_predictions(config.inputs, tmp_path / "dump")
    split(Dataset.load(tmp_path / "dump"), config.split, tmp_path / "splits")
    calibrate(results.side("calibration"), config.calibrator, tmp_path / "fit.json")
    given = read_stored(tmp_path / "fit.json", Calibrated), results.side("validation")
    with pytest.raises(demur.InputError, match="demur upgrade"):
        threshold(*given, config.policy, tmp_path / "bundle.json", tmp_path / "plan.json")


def test_the_manual_s_python_example_meets_its_budget():
    def side(table):
        logits, labels = table.filter(like="logit_").to_numpy(), pd.Categorical(table.label).codes
        quality = table[["quality_glare"]]
        return SimpleNamespace(
            logits=logits, labels=labels, receipts=table.receipt_id, quality=quality
        )

    first = TABLE.receipt_id < "01000"
    names = {"fitting": side(TABLE[first]), "choosing": side(TABLE[~first])}
    manual = (Path(__file__).parents[2] / "docs/policies.md").read_text("utf-8")
    exec(manual.split("```python")[1].split("```")[0], names)
    assert names["choice"].budget_met
    assert names["choice"].class_thresholds[1] > names["choice"].threshold


@pytest.mark.workflow
def test_auto_on_the_real_sets(tmp_path, real):
    def figures(name, *overrides):
        audit(tmp_path, real / name, *overrides)
        return read_json(tmp_path / "metrics.json")["test"]

    assert figures("sst2_gpt2_4shot.npz", "calibrator=auto")["selective_risk"] < 0.1
    for name in ("cifar10_resnet20.npz", "mnist_writers.npz", "news20.npz", "receipt_lines.csv"):
        floor = ["inputs.probability_floor=1e-6"] * (name == "news20.npz")
        assert (
            figures(name, *floor, "calibrator=auto")["nll"] <= 1.01 * figures(name, *floor)["nll"]
        )


def test_costs_halve_the_cost_on_cifar(tmp_path, real):
    paid = []
    for overrides in ((), ("policy.costs={3: 20}",)):
        audit(tmp_path, real / "cifar10_resnet20.npz", *overrides)
        rows = rows_of(tmp_path).query("wrong and accepted")
        paid.append(len(rows) + 19 * (rows.predicted == "3").sum())
    assert paid[1] <= paid[0] / 2
