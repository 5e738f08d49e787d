import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import softmax
from sklearn.metrics import brier_score_loss, log_loss

import demur
from demur.cli import COMMANDS, main
from tests.samples import audit, demur_says, predictions, read_json

TABLE = predictions()
UNEQUAL = {"phone": (0.5, 1.2), "scanner": (0.48, 3.0), "fax": (0.02, 2.0)}


@pytest.mark.parametrize("unit", ["receipt", "image"])
@pytest.mark.workflow
def test_every_figure_can_be_recomputed_from_the_input(tmp_path, unit):
    said = audit(tmp_path, TABLE, f"policy.unit={unit}", "audit.slices=[Merchant]")
    assert said.status == 0
    assert "No budget was given" in said.out
    assert f"guarantee is {'exact' if unit == 'receipt' else 'approximate'}" in said.out
    metrics, rows = (
        read_json(tmp_path / "metrics.json"),
        pd.read_parquet(tmp_path / "predictions.parquet"),
    )
    assert rows.image.tolist() == TABLE.image.tolist()
    assert rows.groupby("receipt_id").split.nunique().max() == 1
    logits, labels = TABLE.filter(like="logit_").to_numpy(), pd.Categorical(TABLE.label).codes
    fitting, choosing = rows.split == "calibration", rows[rows.split == "validation"]
    assert metrics["temperature"] == demur.calibrate(logits[fitting], labels[fitting]).temperature
    choice = demur.choose_threshold(
        choosing.confidence,
        choosing.label == choosing.predicted,
        receipts=choosing.receipt_id,
        unit=unit,
    )
    assert metrics["threshold"] == choice.threshold

    p = softmax(logits / metrics["temperature"], axis=1)
    assert rows.confidence.to_numpy() == approx(p.max(axis=1))
    rows["wrong"] = p.argmax(axis=1) != labels
    for split in ("validation", "test"):
        part = rows[rows.split == split]
        units = part.groupby("receipt_id" if unit == "receipt" else "image")
        accepted, wrong = units.confidence.min() >= choice.threshold, units.wrong.any()
        expected = {
            "accuracy": 1 - part.wrong.mean(),
            "nll": log_loss(labels[part.index], p[part.index]),
            "brier": brier_score_loss(labels[part.index], p[part.index]),
            "ece": demur.ece(part.confidence, ~part.wrong),
            "coverage": accepted.mean(),
            "selective_risk": wrong[accepted].mean(),
            "reviews_per_100": 100 * (~accepted).sum() / part.receipt_id.nunique(),
        }
        assert {name: metrics[split][name] for name in expected} == approx(expected)
    assert metrics["test"]["before"]["nll"] == approx(
        demur.nll(logits[part.index], labels[part.index], 1)
    )

    slices = pd.read_csv(tmp_path / "tables/slices.csv").set_index(["column", "value"])
    assert set(slices.index.get_level_values(0)) == {"source", "label", "predicted", "merchant"}
    assert slices.loc["merchant"].thin.all()
    for label, images in part.groupby("label"):
        found, touched = slices.loc["label", label], images.receipt_id.nunique()
        held = images[~images.accepted]
        reviews = held.receipt_id.nunique() if unit == "receipt" else len(held)
        assert (found.images, found.receipts) == (len(images), touched)
        assert found.selective_risk == approx(images[images.accepted].wrong.mean())
        assert found.reviews_per_100 == approx(100 * reviews / touched)


def test_receipts_keep_their_side_when_rows_are_shuffled_or_added(tmp_path):
    sides = []
    for name, table in (("few", TABLE[:900]), ("all", TABLE.sample(frac=1, random_state=0))):
        audit(tmp_path / name, table)
        sides.append(
            pd.read_parquet(tmp_path / name / "predictions.parquet").set_index("image").split
        )
    assert sides[1][sides[0].index].equals(sides[0])
    assert sides[1].value_counts(normalize=True).sort_index().tolist() == approx(
        [0.2, 0.4, 0.4], abs=0.04
    )


def test_a_coarser_group(tmp_path):
    assert (
        "approximate, since it clusters on merchant"
        in audit(tmp_path, TABLE, "split.group=merchant").out
    )
    assert (
        pd.read_parquet(tmp_path / "predictions.parquet")
        .split.groupby(TABLE.merchant)
        .nunique()
        .max()
        == 1
    )


def test_an_own_split_column_is_honoured_and_checked(tmp_path):
    names = np.array(["train", "Calibration", "val", "test"])
    table = TABLE.assign(split=names[TABLE.receipt_id.astype(int) % 4])
    assert "300 receipts" in audit(tmp_path, table).out
    rows = pd.read_parquet(tmp_path / "predictions.parquet")
    assert set(rows[rows.split == "test"].image) == set(table[table.split == "test"].image)
    assert "share a merchant" in audit(tmp_path, table, "split.group=merchant").err
    table.loc[table.receipt_id.duplicated(), "split"] = "test"
    assert "The split column leaks" in audit(tmp_path, table).err


def test_rows_without_ids_are_receipts_and_it_says_so(tmp_path):
    said = audit(tmp_path, TABLE.drop(columns=["receipt_id", "image"]))
    assert "each row counts as a receipt" in said.out
    assert (
        demur.Bundle.load(tmp_path / "bundle.json").decide({"logits": [40, 0, 0]}).decision
        == "accept"
    )


def test_declared_fields_become_required(tmp_path):
    audit(tmp_path, TABLE.assign(model_revision="v7", preprocessing='{"size": 64}'))
    assert demur.Bundle.load(tmp_path / "bundle.json").required_fields == [
        "logits",
        "model_revision",
        "preprocessing",
        "receipt_id",
    ]
    TABLE.assign(model_revision="v7").to_csv(tmp_path / "live.csv")
    for name, reasons in (("input.csv", set()), ("live.csv", {"missing_field: preprocessing"})):
        rows = demur_says("decide", tmp_path / "bundle.json", tmp_path / name).rows
        assert {row["reason"] for row in rows if row["decision"] == "reject"} == reasons


def test_a_risk_that_cannot_be_met_sends_everything_to_review(tmp_path):
    said = audit(tmp_path, TABLE, "policy.max_risk=0.001")
    metrics = read_json(tmp_path / "metrics.json")
    assert (said.status, "BUDGET NOT MET" in said.out) == (1, True)
    assert "of the accepted answers to be wrong, which meets the budget" in said.out
    assert (metrics["budget_met"], metrics["threshold"]) == (False, None)
    assert (metrics["test"]["selective_risk"], metrics["test"]["reviews_per_100"]) == (None, 100)
    assert demur.Bundle.load(tmp_path / "bundle.json").threshold == math.inf


def test_the_capacity_it_names_meets_the_risk(tmp_path):
    said = audit(tmp_path, TABLE, "policy.max_risk=0.03", "policy.reviews_per_100=2")
    needed = read_json(tmp_path / "plan.json")["ways_out"]["reviews_per_100_needed"]
    assert said.status == 1
    assert f"policy.reviews_per_100={needed:g}" in said.out
    assert read_json(tmp_path / "metrics.json")["validation"]["reviews_per_100"] < 2
    assert (
        audit(tmp_path, TABLE, "policy.max_risk=0.03", f"policy.reviews_per_100={needed}").status
        == 0
    )


@pytest.mark.workflow
def test_temperatures_by_source(tmp_path):
    table = predictions(6000, sources=UNEQUAL)
    said = audit(tmp_path, table)
    assert "'phone' would gain" in said.out
    assert "'fax' would gain" not in said.out
    shared = read_json(tmp_path / "metrics.json")
    audit(tmp_path, table, "calibrator=by_source")
    bundle = demur.Bundle.load(tmp_path / "bundle.json")
    phone, scanner, fax = (bundle.sources[name] for name in UNEQUAL)
    assert (phone.temperature, scanner.temperature) == approx((1.2, 3.0), rel=0.2)
    assert (fax.own, fax.temperature, fax.reason[:4]) == (False, shared["temperature"], "thin")
    assert "source" in bundle.required_fields
    assert read_json(tmp_path / "metrics.json")["test"]["nll"] < shared["test"]["nll"]


def test_degenerate_sources_fall_back(tmp_path):
    table = TABLE.assign(
        split=np.array(["calibration", "validation", "test"])[TABLE.receipt_id.astype(int) % 3]
    )
    odd = pd.DataFrame(
        {"source": ["two"] * 2 + ["backwards"] * 60, "label": ["food"] * 2 + ["fuel"] * 60}
    )
    odd = odd.assign(
        image=odd.index,
        receipt_id=odd.index,
        split="calibration",
        logit_food=5,
        logit_fuel=0,
        logit_travel=0,
    )
    assert audit(tmp_path, pd.concat([table, odd]), "calibrator=by_source").status == 0
    sources = demur.Bundle.load(tmp_path / "bundle.json").sources
    assert [(sources[name].own, sources[name].reason[:4]) for name in ("two", "backwards")] == [
        (False, "thin"),
        (False, "dege"),
    ]


def test_a_sweep_leaves_the_test_split_alone(tmp_path):
    assert "test split is untouched" in audit(tmp_path, TABLE, "score.split=validation").out
    assert "test" not in read_json(tmp_path / "metrics.json")
    assert set(pd.read_parquet(tmp_path / "predictions.parquet").split) == {
        "calibration",
        "validation",
    }


@pytest.mark.parametrize(
    ("table", "override", "message"),
    [
        (TABLE, "policy.reviews_per100=5", "Did you mean policy.reviews_per_100?"),
        (TABLE, "max_risk=0.05", "Did you mean policy.max_risk?"),
        (TABLE, "policy.max_risk=5", "such as 0.02"),
        (TABLE, "policy.unit=page", "policy.unit is 'page'"),
        (TABLE, "calibrator=platt", "by_source"),
        (TABLE, "split.test=0.5", "sum to 1.1"),
        (TABLE, "audit.slices=[till]", "audit.slices names 'till'"),
        (TABLE, "policy.max_risk", "key=value"),
        (TABLE[:1], "policy.unit=image", "split is empty"),
        (predictions(15_000), "audit.slices=[image]", "past the limit of 10,000"),
    ],
)
@pytest.mark.workflow
def test_bad_input_gets_one_message_and_no_results(tmp_path, table, override, message):
    said = audit(tmp_path, table, override)
    assert (said.status, said.err.count("\n")) == (2, 1)
    assert message in said.err
    assert [path.name for path in tmp_path.iterdir()] == ["input.csv"]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(capsys, name):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert f"demur {name}" in capsys.readouterr().out.partition("example:")[2]


@pytest.mark.parametrize(
    "name", ["cifar10_resnet20.npz", "sst2_gpt2_4shot.npz", "mnist_writers.npz"]
)
@pytest.mark.workflow
def test_real_predictions(tmp_path, real, name):
    said = audit(tmp_path, real / name)
    assert said.status == name.startswith("sst2")  # a coin flip is not to be used
    assert ("cannot be read as a probability" in said.out) == name.startswith("sst2")
    decided = demur_says("decide", tmp_path / "bundle.json", real / name).rows
    stored = pd.read_parquet(tmp_path / "predictions.parquet")
    assert [float(row["confidence"]) for row in decided] == stored.confidence.tolist()


def test_a_score_column_that_is_no_class_is_pointed_out(tmp_path):
    assert "No row is labelled 'min'" in audit(tmp_path, TABLE.assign(logit_min=-50)).out
