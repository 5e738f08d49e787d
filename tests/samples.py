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
