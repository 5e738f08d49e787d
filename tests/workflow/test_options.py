"""Every option at once on the demo, from params.yaml to the served model."""

import pandas as pd
import pytest

from demur.demo.paper import CLASSES
from tests.workflow.projects import assert_all_decide_alike, free_port, invoke

pytestmark = pytest.mark.workflow
DEAR, LIMITED = CLASSES[:2]
EDITS = {
    "calibrator: newton": "calibrator: vector",
    "reviews_per_100: 10 ": "reviews_per_100: 60 ",
    "fuse: false": "fuse: true",
    "guard: null": "guard: 0.015",
    "costs: null": f"costs: {{{DEAR}: 20}}",
    "class_max_risk: null": f"class_max_risk: {{{LIMITED}: 0.3}}",
    "review_sources: []": "review_sources: [kiosk]",
}


def test_every_option_is_run_tracked_verified_and_served(demo, tmp_path):
    demo.edit("params.yaml", "review_sources: []", "review_sources: [fax]")
    assert "names the source 'fax'" in demo.sh("dvc repro", status=255)
    demo.sh("git checkout -q params.yaml")
    for old, new in EDITS.items():
        demo.edit("params.yaml", old, new)
    assert not {"dump", "degrade"} & set(demo.repro())
    limits = pd.read_csv(demo.root / "results/tables/operating_limit.csv").set_index("name")
    assert limits.wrongly_accepted["blur 8%"] < 0.01 * limits.images["blur 8%"]
    assert limits.guarded["clean"] < 0.05
    run = demo.runs()[-1]
    assert "vector, fused, guarded, held sources, costs, class limits" in run.info.run_name
    assert run.data.params["policy.costs"] == str({DEAR: 20.0})
    assert run.data.metrics["test.cost_per_100"] > 0
    demo.sh("git add -A && git commit -qm options && demur verify")

    port, records = free_port(), pd.read_parquet(demo.root / "results/records.parquet")
    model = run.data.tags["demur.model_uri"]
    command = f"mlflow models serve -m {model} --env-manager local -h 127.0.0.1 -p {port}"
    with demo.serving(command, port, MLFLOW_TRACKING_URI=demo.store) as address:
        assert_all_decide_alike(demo.root / "results", records, address, tmp_path)
        (bare,) = invoke(address, records[:1].drop(columns="quality_contrast")).json()[
            "predictions"
        ]
        assert (bare["decision"], bare["reason"]) == ("reject", "missing_field: quality_contrast")
