"""A small study whose logits are twice too sharp, and ways to read it as a user would."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from demur import InputError
from tests.samples import bundle_of, demur_says, read_study


def study(classes=3, rows=1500, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    evidence = random.standard_normal((rows, classes))
    evidence[np.arange(rows), labels] += 2.2
    return (2 * 2.2 * evidence).round(5), labels


Z, Y = study()
P = softmax(Z, axis=1)


def frame(scores=Z, labels=Y, prefix="logit_", names=None, **more):
    names = names or range(scores.shape[1])
    columns = {f"{prefix}{name}": scores[:, at] for at, name in enumerate(names)}
    return pd.DataFrame({"label": labels, **more, **columns})


def saved(folder, table, suffix="csv"):
    path = folder / f"p.{suffix}"
    if isinstance(table, dict):
        np.savez(path := folder / "p.npz", **table)
    elif suffix == "jsonl":
        table.to_json(path, orient="records", lines=True, double_precision=15)
    else:
        {"csv": table.to_csv, "parquet": table.to_parquet, "xlsx": table.to_excel}[suffix](
            path, index=False
        )
    return path


def read(path, kind="auto", floor=None, **names):
    return read_study(path, kind, floor, **names)


def assert_same(data, logits=Z, labels=Y):
    np.testing.assert_allclose(data.scores, logits, atol=1e-6)
    assert data.labels.tolist() == list(labels)


def refused(path, message, **options):
    with pytest.raises(InputError, match=message):
        read(path, **options)


def numbered_bundle(classes=3, **changes):
    fields = {"classes": [str(each) for each in range(classes)], "required_fields": ["logits"]}
    return bundle_of(**fields | changes)


def decided(path, bundle, *arguments):
    bundle.save(stored := path.with_name("bundle.json"))
    return demur_says("decide", stored, path, *arguments)
