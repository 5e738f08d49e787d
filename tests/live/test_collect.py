"""`demur collect`, into a project on saved predictions."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from scipy.special import softmax

from demur import Bundle
from demur.live.collect import study
from demur.serving.decisions import in_fair_sample
from tests.live.loop import (
    LOGITS,
    STUDY,
    as_text,
    collect,
    day_of,
    decided,
    filled,
    policy_in,
    project_on,
    snapshot,
)
from tests.samples import audit, demur_says, predictions, read_study
from tests.simulation import DRAWS, at_most

DAY, CLASSES = day_of("mon"), ["food", "fuel", "travel"]


@pytest.fixture
def batch(policy, tmp_path, monkeypatch):
    STUDY.to_csv(tmp_path / "saved.csv", index=False)
    project_on(tmp_path / "saved.csv", monkeypatch)
    decided(policy, DAY, tmp_path / "batch")
    return tmp_path / "batch"


def sample_of(batch):
    rows = pd.read_parquet(batch / "decisions.parquet")
    return DAY[rows["sample"].to_numpy()]


def test_only_the_sample_joins_and_no_receipt_moves(batch, policy, tmp_path):
    before, answers = (tmp_path / "saved.csv").read_bytes(), filled(batch, DAY)
    said, sample = collect(batch, answers), sample_of(batch)
    rest = answers[~answers.image.isin(sample.image)]
    assert f" {sample.receipt_id.nunique()} from the fair sample joined" in said.out
    assert f" {rest.receipt_id.nunique()} are kept for training" in said.out
    assert (tmp_path / "saved.csv").read_bytes().startswith(before)
    added = pd.read_csv(tmp_path / "saved.csv")[len(STUDY) :].drop(columns="image")
    assert added.to_numpy().tolist() == sample.drop(columns="image").to_numpy().tolist()
    training = as_text(batch / "training/manifest.csv").set_index("image").label
    assert training.to_dict() == rest.set_index("image").label.to_dict()

    audit(tmp_path / "again", tmp_path / "saved.csv")
    old, new = (pd.read_parquet(f / "predictions.parquet") for f in (policy, tmp_path / "again"))
    assert new[["image", "split", "label"]][: len(old)].equals(old[["image", "split", "label"]])
    assert new.split[len(old) :].nunique() == 3

    files = snapshot(tmp_path)
    assert " 0 from the fair sample joined" in collect(batch, answers).out
    assert snapshot(tmp_path) == files


def write_npz(path):
    columns = {name: STUDY[name].to_numpy(str) for name in ("receipt_id", "source")}
    labels = STUDY.label.map(CLASSES[::-1].index).to_numpy()
    logits = STUDY[LOGITS[::-1]].to_numpy("f4")
    np.savez(path, logits=logits, labels=labels, class_names=CLASSES[::-1], **columns)


def write_probabilities(path):
    shares = pd.DataFrame(
        softmax(STUDY[LOGITS] / 4, axis=1), columns=[f"prob_{c}" for c in CLASSES]
    )
    STUDY.drop(columns=LOGITS).join(shares).to_json(
        path, orient="records", lines=True, double_precision=15
    )


SAVINGS = {
    "semicolons.csv": lambda path: path.write_text(
        "Export\r\n" + STUDY.to_csv(sep=";", decimal=",", lineterminator="\r\n").rstrip(),
        "utf-8-sig",
        newline="",
    ),
    "numbers.parquet": lambda path: STUDY.astype(
        {"receipt_id": int, "label": "category"}
    ).to_parquet(path),
    "lists.parquet": lambda path: (
        STUDY.drop(columns=LOGITS)
        .assign(logits=STUDY[LOGITS].to_numpy().tolist(), classes='["food", "fuel", "travel"]')
        .to_parquet(path)
    ),
    "indices.npz": write_npz,
    "probabilities.jsonl": write_probabilities,
    "sheet.xlsx": lambda path: STUDY.to_excel(path, startrow=2),
}


@pytest.mark.parametrize("name", SAVINGS)
@pytest.mark.workflow
def test_each_kind_of_saved_predictions_grows_and_takes_a_correction(
    policy, tmp_path, monkeypatch, name
):
    SAVINGS[name](path := tmp_path / name)
    project_on(path, monkeypatch)
    day = DAY.assign(**{column: DAY[column] / 4 for column in LOGITS})
    decided(policy, day, batch := tmp_path / "batch")
    old, answers = read_study(path), filled(batch, DAY)
    sample = day.loc[sample_of(batch).index]
    last = answers.image == sample.image.iloc[-1]
    wrong = answers.assign(
        label=answers.label.mask(last, {*CLASSES}.difference(answers.label[last]).pop())
    )
    assert collect(batch, wrong).status == 0
    assert "add --correct" in collect(batch, answers).err
    assert " 1 in the study had a label corrected" in collect(batch, answers, "--correct").out
    new = read_study(path)
    order = [new.signature.classes.index(each) for each in CLASSES]
    np.testing.assert_array_equal(new.scores[: len(old)], old.scores)
    assert softmax(new.scores[len(old) :, order], 1) == approx(softmax(sample[LOGITS], 1), abs=1e-6)
    assert new.rows["receipt_id"].to_pylist() == [
        *old.rows["receipt_id"].to_pylist(),
        *sample.receipt_id,
    ]
    assert np.take(new.signature.classes, new.labels).tolist() == [*STUDY.label, *sample.label]


def test_a_queue_as_a_spreadsheet_saves_it(policy, tmp_path, monkeypatch):
    STUDY.to_csv(tmp_path / "saved.csv", index=False)
    project_on(tmp_path / "saved.csv", monkeypatch)
    ids = DAY.receipt_id.str.replace("mon", "00900")
    day = DAY.assign(receipt_id=ids, image=[f"={n}" if n % 2 else f"{n:04}" for n in DAY.index])
    decided(policy, day, batch := tmp_path / "batch")
    queue = pd.read_csv(batch / "queue.csv", dtype={"image": str})
    assert not queue.image.str.startswith("=").any()
    queue["label"] = " " + queue.image.str.lstrip("'").map(day.set_index("image").label).str.upper()
    queue["image"] = queue.image.str.replace(r"^0+(?=\d)", "", regex=True)
    queue = queue.sample(frac=1, random_state=0).rename(columns=str.title)
    queue.to_csv(tmp_path / "a.csv", sep=";", decimal=",", encoding="utf-8-sig", index=False)
    queue.to_excel(tmp_path / "a.xlsx")
    for name in ("a.csv", "a.xlsx"):
        assert f"{len(queue)} are answered" in demur_says("collect", batch, name).out
    added = as_text(tmp_path / "saved.csv")[len(STUDY) :]
    assert set(added.receipt_id) < set(ids)
    assert added.label.tolist() == day.label[day.receipt_id.isin(added.receipt_id)].tolist()


def test_all_that_is_unsettled_is_listed_and_nothing_is_written(batch, policy, tmp_path):
    decided(policy, DAY[::-1], tmp_path / "other")
    answers, files = filled(batch, DAY), snapshot(tmp_path)
    twice = answers[:1].assign(label="food" if answers.label[0] != "food" else "fuel")
    answers.loc[1, "label"], answers.loc[2, "image"] = "fule", "elsewhere.jpg"
    said = collect(batch, pd.concat([answers, twice, filled(tmp_path / "other", DAY)[:1]]))
    problems = said.err.splitlines()[1:]
    assert (said.status, len(problems)) == (2, 3)
    words = ["'fule' is not", "'elsewhere.jpg' of", "but row 2 has"]
    assert all(each in line for each, line in zip(words, problems, strict=True))
    assert snapshot(tmp_path) == files


def test_blank_and_unsure_answers_are_counted_and_can_come_later(batch, tmp_path):
    answers, rows = (
        filled(batch, DAY)[["image", "label"]],
        pd.read_parquet(batch / "decisions.parquet"),
    )
    hard = answers.image.isin(rows.image[rows["sample"] & (rows.decision == "review")])
    partly = answers.assign(label=answers.label.mask(hard, "Unsure"))
    partly.loc[partly.index[~hard][0], "label"] = ""
    said = collect(batch, partly).out
    assert f"{hard.sum()} unsure and 1 blank" in said
    assert "receipts with the decision 'review'" in said
    assert "Warning" not in collect(batch, answers).out
    assert len(pd.read_csv(tmp_path / "saved.csv")) == len(STUDY) + len(sample_of(batch))


def test_an_id_that_the_study_has_keeps_its_label(policy, tmp_path, monkeypatch):
    STUDY.to_csv(tmp_path / "saved.csv", index=False)
    project_on(tmp_path / "saved.csv", monkeypatch)
    decided(policy, day := predictions(100, seed=3), batch := tmp_path / "batch")
    for flags in ((), ("--correct",)):
        assert "went nowhere" in collect(batch, filled(batch, day), *flags).out
    assert (tmp_path / "saved.csv").read_text() == STUDY.to_csv(index=False)
    assert not (batch / "training").exists()


def test_a_study_with_its_own_splits_and_groups(policy, tmp_path, monkeypatch):
    sides = np.array(["calibration", "validation", "test"])[STUDY.merchant.str[5:].astype(int) % 3]
    STUDY.assign(split=sides).to_csv(tmp_path / "saved.csv", index=False)
    project_on(tmp_path / "saved.csv", monkeypatch)
    with (tmp_path / "params.yaml").open("a") as params:
        params.write("split: {group: merchant}\n")
    decided(policy, DAY.drop(columns="merchant"), bare := tmp_path / "bare")
    assert "split by merchant" in collect(bare, filled(bare, DAY)).err
    decided(policy, DAY, batch := tmp_path / "batch")
    assert collect(batch, filled(batch, DAY)).status == 0
    assert audit(tmp_path / "again", tmp_path / "saved.csv", "split.group=merchant").status == 0


def test_without_spot_checks_it_says_how_to_get_a_sample(tmp_path, monkeypatch):
    policy = policy_in(tmp_path / "policy", "policy.spot_check_share=0", "policy.fuse=true")
    project_on(policy / "input.csv", monkeypatch)
    decided(policy, DAY, batch := tmp_path / "batch")
    answers = filled(batch, DAY)
    mixed = answers.assign(label=answers.label.mask(answers.receipt_id.duplicated(), "food"))
    assert "but its photos are fused" in collect(batch, mixed).err
    assert "put `spot_check_share: 0.02`" in collect(batch, answers).out
    assert len(pd.read_csv(policy / "input.csv")) == len(STUDY)


def test_a_kill_leaves_the_old_receipts_and_a_second_try_finishes(batch, tmp_path, monkeypatch):
    def half_written(table, drop, rows, out):
        out.write_text("image,rec")
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(study, "write_edited", half_written)
        assert collect(batch, filled(batch, DAY)).status == 130
    assert (tmp_path / "saved.csv").read_text() == STUDY.to_csv(index=False)
    collect(batch, filled(batch, DAY))
    assert len(pd.read_csv(tmp_path / "saved.csv")) == len(STUDY) + len(sample_of(batch))


def test_a_hand_edit_stands_until_the_answer_changes(batch, tmp_path, monkeypatch):
    answers, saved = filled(batch, DAY), tmp_path / "saved.csv"
    alone = sample_of(batch).drop_duplicates("receipt_id", keep=False).set_index("image")
    model = alone[LOGITS].idxmax(axis=1).str.removeprefix("logit_")
    model = model[model != "food"][:2]
    (agreed, overturned), gone = model.index, alone.drop(model.index).receipt_id.iloc[0]
    collect(
        batch, answers.assign(label=answers.label.mask(answers.image.isin(model.index), "food"))
    )
    second = as_text(batch / "recheck.csv")
    second["label"] = second.image.map({agreed: "food", overturned: model[overturned]})

    def labels(*by_hand):
        rows = as_text(saved).set_index("receipt_id")
        if by_hand:
            rows.loc[alone.receipt_id[model.index], "label"] = by_hand
            rows.drop(gone).to_csv(saved)
        return rows.label[alone.receipt_id[model.index]].tolist()

    def killed(*_):
        raise KeyboardInterrupt

    labels(model[agreed], "food")
    with monkeypatch.context() as patched:
        patched.setattr(study, "write_edited", killed)
        assert collect(batch, second).status == 130
    assert " 1 in the study had a label corrected" in collect(batch, second).out
    assert labels() == model.tolist()
    labels(model[agreed], "food")
    said = collect(batch, second).out
    assert labels() == [model[agreed], "food"] and "label corrected" not in said
    assert f"got back, 1 receipt: {gone!r}." in said
    assert "got back" not in collect(batch, second, "--correct").out
    assert labels() == ["food", model[overturned]]


def test_a_day_that_the_study_holds_unlabelled_is_kept_for_training(batch, tmp_path):
    pd.concat([STUDY, DAY.assign(label="")]).to_csv(tmp_path / "saved.csv", index=False)
    with (tmp_path / "params.yaml").open("a") as params:
        params.write("inputs: {unlabelled: true}\n")
    said, sample = collect(batch, answers := filled(batch, DAY)).out, {*sample_of(batch).image}
    assert "went nowhere" not in said
    assert {*as_text(batch / "training/manifest.csv").image} == {*answers.image} - sample
    rows = as_text(tmp_path / "saved.csv")[len(STUDY) :]
    assert {*rows.image[rows.label != ""]} == sample


def by_receipt(bundle, table):
    """Whether each receipt is reviewed, and whether it is wrong."""
    made = bundle.decide_batch(table[LOGITS], receipt_ids=table.receipt_id)
    wrong = np.take(CLASSES, made.predicted_index) != table.label
    frame = pd.DataFrame({"reviewed": ~made.accepted, "wrong": wrong.to_numpy()})
    return frame.groupby(table.receipt_id.to_numpy()).any()


def p_values(found, truth):
    """Of the review rate and of the risk, against the population's."""
    return [
        stats.binomtest(int(part.sum()), len(part), whole.mean()).pvalue
        for part, whole in (
            (found.reviewed, truth.reviewed),
            (found.wrong[~found.reviewed], truth.wrong[~truth.reviewed]),
        )
    ]


@pytest.mark.simulation
def test_ten_rounds_leave_the_study_unbiased_where_all_answers_would_not(batch, policy, tmp_path):
    bundle, every = Bundle.load(policy / "bundle.json"), [STUDY]
    truth = by_receipt(bundle, predictions(100_000, seed=99))
    for number in range(10):
        day = day_of(f"day{number}-", 800, seed=10 + number)
        decided(policy, day, out := tmp_path / f"day{number}")
        collect(out, answers := filled(out, day))
        every.append(day[day.image.isin(answers.image)])
    grown = by_receipt(bundle, pd.read_csv(tmp_path / "saved.csv", dtype={"receipt_id": str}))
    assert len(grown) > 2800
    assert min(p_values(grown, truth)) > 0.001
    assert p_values(by_receipt(bundle, pd.concat(every)), truth)[0] < 1e-50


@pytest.mark.simulation
def test_the_samples_intervals_cover_the_true_rates(policy):
    """Each draw is ten days of 50 receipts, from a population whose rates are known."""
    bundle, random = Bundle.load(policy / "bundle.json"), np.random.default_rng(0)
    population = predictions(50_000, seed=99).drop_duplicates("receipt_id")
    truth, picked = (
        by_receipt(bundle, population),
        random.integers(len(population), size=500 * DRAWS),
    )
    made = bundle.decide_batch(
        population[LOGITS].to_numpy()[picked], receipt_ids=np.arange(len(picked))
    )
    fair = in_fair_sample(made, bundle.policy.spot_checks)

    def misses(events, among, rate):
        hits, total = ((flags & among).reshape(DRAWS, -1).sum(axis=1) for flags in (events, among))
        tails = stats.binom.cdf(hits, total, rate), stats.binom.sf(hits - 1, total, rate)
        return np.minimum(*tails) < 0.025

    wrong, risk = truth.wrong.to_numpy()[picked], truth.wrong[~truth.reviewed].mean()
    assert at_most(misses(~made.accepted, fair, truth.reviewed.mean()), 0.05)
    assert at_most(misses(wrong, fair & made.accepted, risk), 0.05)
    assert misses(~made.accepted, fair | ~made.accepted, truth.reviewed.mean()).mean() > 0.9
