"""The dask engine, on real clusters."""

import numpy as np
import pytest
from distributed import LocalCluster

from demur import InputError
from demur.models import cluster
from tests.models.folders import SMALL, dumped, pictures_run

pytestmark = pytest.mark.workflow
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


def test_an_existing_cluster_gives_the_local_logits_and_fills_the_cache(model, receipts, tmp_path):
    local = dumped(model, receipts, tmp_path / "local/dump", *SMALL)
    with LocalCluster(n_workers=2, processes=False, protocol="tcp", **LOOPBACK) as theirs:
        options = ("engine=dask", f"engine.address='{theirs.scheduler_address}'", *SMALL)
        spread = dumped(model, receipts, tmp_path / "dask/dump", *options)
    np.testing.assert_array_equal(spread.scores, local.scores)
    assert spread.rows.equals(local.rows)
    pictures_run(model)
    dumped(model, receipts, tmp_path / "dask/again", *options)
    assert pictures_run(model) == 0


def test_the_dump_stops_when_the_last_worker_is_gone(model, receipts, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_FOR_WORKERS", 2)
    (model / ".die").touch()
    with LocalCluster(n_workers=1, **LOOPBACK) as theirs:
        theirs.workers[0].instantiate = theirs.workers[0].close  # nothing brings it back
        options = ("engine=dask", f"engine.address='{theirs.scheduler_address}'", *SMALL)
        with pytest.raises(InputError, match="has had no worker for 2 seconds"):
            dumped(model, receipts, tmp_path / "dask/dump", *options)
    assert not (model / ".die").exists()
