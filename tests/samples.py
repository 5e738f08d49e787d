"""Small synthetic inputs, and a way to run the command line in this process."""

import contextlib
import csv
import io
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from demur import Bundle
from demur.cli import main
from demur.inputs.config import InputsConfig
from demur.inputs.predictions import read_predictions
from demur.policy.budget import Budget


def bundle_of(**changes):
    fields = {
        "model_revision": None,
        "classes": ["a", "b", "c"],
        "preprocessing": None,
        "required_fields": ["logits", "receipt_id"],
        "lone_score": False,
        "probability_floor": None,
        "temperature": 2.0,
        "sources": {},
        "unseen_source": "global",
        "threshold": 0.8,
        "unit": "receipt",
        "budget": Budget(10.0, None, 0.95),
        "budget_met": True,
        "guarantee": "exact",
        "spot_check_share": 0.0,
        "spot_check_salt": "demur",
        "validation": None,
    }
    return Bundle(**fields | changes)


def predictions(receipts=1200, classes=("food", "fuel", "travel"), sources=None, seed=0, noise=0.0):
    """One to three images a receipt. `sources` maps each to its share and its best temperature.

    `noise` makes a worse model of the same receipts.
    """
    random = np.random.default_rng(seed)
    sources = sources or {"phone": (0.6, 2.0), "scanner": (0.4, 2.0)}
    shares, temperatures = np.array(list(sources.values())).T
    source = random.choice(len(sources), receipts, p=shares)
    label = random.integers(len(classes), size=receipts)
    receipt = np.repeat(np.arange(receipts), random.integers(1, 4, receipts))
    shared = random.standard_normal((receipts, len(classes)))[receipt]
    evidence = 0.8 * shared + 0.6 * random.standard_normal(shared.shape)
    signal = 1.8 + 0.7 * np.log(len(classes))
    evidence[np.arange(len(receipt)), label[receipt]] += signal
    evidence += noise * random.standard_normal(shared.shape)
    # With unit-variance evidence, signal * evidence is the true log-odds.
    logits = (signal * evidence * temperatures[source][receipt, None]).round(4)
    return pd.DataFrame(
        {
            "image": [f"photos/{row:05}.jpg" for row in range(len(receipt))],
            "receipt_id": [f"{number:05}" for number in receipt],
            "label": np.array(classes)[label[receipt]],
            "source": np.array(list(sources))[source[receipt]],
            "merchant": [f"shop {number % 150}" for number in receipt],
            **{f"logit_{name}": logits[:, index] for index, name in enumerate(classes)},
        }
    )


def _as_written(random, chance, levels, scale):
    """An overconfident model's confidence. `levels` are all the values that it ever gives."""
    confidence = chance**0.4
    if levels is not None:
        confidence = np.array(levels)[np.abs(confidence[:, None] - levels).argmin(axis=1)]
    return (scale * confidence).round(4), random.random(len(chance)) < chance


def answers(receipts=3000, classes=("food", "fuel", "travel"), levels=None, scale=1, seed=0):
    """A vendor's class and confidence, with one image a receipt."""
    random = np.random.default_rng(seed)
    confidence, right = _as_written(random, random.beta(4, 0.5, receipts), levels, scale)
    label = random.integers(len(classes), size=receipts)
    other = (label + random.integers(1, len(classes), receipts)) % len(classes)
    return pd.DataFrame(
        {
            "image": [f"photos/{row:05}.jpg" for row in range(receipts)],
            "receipt_id": [f"{row:05}" for row in range(receipts)],
            "source": random.choice(["phone", "scanner"], receipts),
            "predicted": np.array(classes)[np.where(right, label, other)],
            "confidence": confidence,
            "label": np.array(classes)[label],
        }
    )


def fields(receipts=1000, levels=None, scale=1, seed=0):
    """Four fields of text, all read from a receipt's one picture."""
    random = np.random.default_rng(seed)
    shops = ["Café Nord", "ACME & SONS", "=Equal Goods", "Corner Shop", "+Plus Mart"]
    true = {
        "total": [f"{cents / 100:.2f}" for cents in random.integers(50, 9000, receipts)],
        "date": [f"{d:02}/{m:02}/2026" for d, m in random.integers(1, 13, (receipts, 2))],
        "till": [f"{number:03}" for number in random.integers(1, 40, receipts)],
        "shop": list(random.choice(shops, receipts)),
    }
    label = np.array([*true.values()], object).T.ravel()
    confidence, right = _as_written(random, random.beta(6, 0.4, len(label)), levels, scale)
    slips = (lambda v: v.replace(".", ",") if "." in v else f"{v}.", lambda v: v[:-1], lambda v: "")
    slipped = [slips[n](v) for n, v in zip(random.integers(3, size=len(label)), label, strict=True)]
    receipt = np.repeat(np.arange(receipts), len(true))
    return pd.DataFrame(
        {
            "image": [f"photos/{number:05}.jpg" for number in receipt],
            "receipt_id": [f"r{number:05}" for number in receipt],
            "source": random.choice(["phone", "scanner"], receipts)[receipt],
            "field": [*true] * receipts,
            "predicted": np.where(right, label, slipped),
            "confidence": confidence,
            "label": label,
        }
    )


def read_study(path, labels="auto", floor=None, **columns):
    """Saved predictions, as the dump reads them."""
    paths = {"model": str(path), "receipts": str(path), "skip_unreadable": False}
    config = InputsConfig(**paths, columns=columns, labels=labels, probability_floor=floor)
    return read_predictions(path, config)


@dataclass
class Said:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


def demur_says(*arguments):
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        status = main([str(argument) for argument in arguments])
    return Said(status, out.getvalue(), err.getvalue())


def audit(folder, table, *overrides):
    """Audit a data frame or a file into `folder`."""
    folder.mkdir(exist_ok=True)
    if isinstance(table, pd.DataFrame):
        table.to_csv(path := folder / "input.csv", index=False)
        table = path
    return demur_says("audit", table, "--out", folder, *overrides)


def read_json(path):
    return json.loads(path.read_text("utf-8"), parse_constant=lambda name: 1 / 0)
