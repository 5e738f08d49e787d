"""A project, a policy and a decided day, on synthetic saved predictions."""

import pandas as pd

from demur.pipeline.init import init
from tests.samples import audit, demur_says, predictions

STUDY = predictions(600)
LOGITS = [name for name in STUDY if name.startswith("logit_")]


def day_of(name, receipts=300, seed=1, **options):
    """With its labels, which `decide` does not read."""
    table = predictions(receipts, seed=seed, **options)
    return table.assign(image=f"{name}/" + table.image, receipt_id=name + table.receipt_id)


def policy_in(folder, *overrides):
    assert audit(folder, STUDY, "policy.spot_check_share=0.3", *overrides).status == 0
    return folder


def decided(policy, day, out, *flags):
    day.drop(columns="label").to_parquet(path := out.with_suffix(".parquet"))
    said = demur_says("decide", policy, path, "--out", out, *flags)
    assert said.status == 0, said.err
    return said


def as_text(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def filled(batch, day):
    queue = as_text(batch / "queue.csv")
    return queue.assign(label=queue.image.map(day.set_index("image").label))


def collect(batch, answers, *flags):
    answers.to_csv(path := batch.with_suffix(".answers.csv"), index=False)
    return demur_says("collect", batch, path, *flags)


def project_on(receipts, monkeypatch, model=None, settings=()):
    init(receipts.parent, model or receipts, receipts, settings)
    monkeypatch.chdir(receipts.parent)


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".demur" not in path.parts)
    return {path: path.read_bytes() for path in files if "answers.csv" not in path.name}
