"""The desk for a model that reads fields of free text, on synthetic receipts."""

import io

import pandas as pd
import pytest

from demur.live.collect.answers import NO_ANSWER, UNSURE, Answer, ReviewAnswers, ReviewedBatch
from demur.live.decide.batch_folder import DecidedBatch
from tests.live.loop import as_text, decided
from tests.samples import audit, demur_says, fields

STUDY = fields(400, scale=100)
SETTINGS = ("inputs.confidence_scale=100", "policy.unit=image", "policy.spot_check_share=0.3")


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    assert audit(folder, STUDY, *SETTINGS).status == 0
    return folder


def day_of(name="mon", receipts=60, seed=1):
    table = fields(receipts, scale=100, seed=seed)
    return table.assign(image=f"{name}/" + table.image, receipt_id=name + table.receipt_id)


def test_every_file_of_a_batch_names_the_field_also_of_a_reject(policy, tmp_path):
    day = day_of()
    day.loc[0, "confidence"], day.loc[[1, 2, 3], "field"] = None, ["tip", "", ""]
    decided(policy, day, out := tmp_path / "mon")
    printed = demur_says("decide", policy, out.with_suffix(".parquet")).out
    for table in (io.StringIO(printed), out / "decisions.csv", out / "labels.csv"):
        assert as_text(table).field.tolist() == day.field.tolist()
    assert as_text(out / "queue.csv").query("image == @day.image[0]").field.tolist() == [
        "total",
        "tip",
        "",
        "",
    ]
    batch = DecidedBatch.load(out)
    assert batch.predicted_index[:8].tolist() == [-1, -1, -1, -1, 3, 0, 2, 1]
    assert len({*batch.keys}) == len(day)
    assert pd.read_parquet(out / "records.parquet").predicted.tolist() == day.predicted.tolist()


def test_a_label_is_the_field_where_the_value_matches_and_past_their_end_where_not(
    policy, tmp_path
):
    day = day_of()
    day.loc[:4, "predicted"] = ["14.20", "", "007", "Café Nord", "1.00"]
    decided(policy, day, tmp_path / "mon")
    batch = DecidedBatch.load(tmp_path / "mon")
    labels = dict(zip(batch.keys, ["14.2", "", "007", "CAFÉNORD", None], strict=False))
    history = {batch.keys[2]: [Answer("7"), Answer("007", "ruling")]}
    reviewed = ReviewedBatch(batch, ReviewAnswers(labels, history=history))
    assert reviewed.label[:6].tolist() == [4, 0, 2, 1, UNSURE, NO_ANSWER]
    assert reviewed.first_label[:4].tolist() == [4, 0, 4, 1]
    assert reviewed.lacking_names == {}
