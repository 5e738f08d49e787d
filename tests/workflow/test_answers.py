"""A project, its runs and its served model, where the model gives an answer and a confidence."""

import json

import mlflow
import pandas as pd
import pytest
from mlflow.models import Model
from mlflow.pyfunc import scoring_server

from demur import Bundle, InputError
from demur.models import decide_images
from demur.tracking.model import save_model
from tests.samples import answers, audit, demur_says, fields, read_json
from tests.workflow.projects import Project, free_port, invoke

pytestmark = pytest.mark.workflow

OWN_NAMES = {"field": "key", "predicted": "text", "confidence": "conf", "label": "truth"}


def test_fields_go_from_init_to_the_served_champion(tmp_path):
    study = fields(500, scale=100).round({"confidence": 0}).astype({"confidence": int})
    study.rename(columns=OWN_NAMES).to_csv(tmp_path / "ocr.csv", index=False)
    columns = " ".join(f"inputs.columns.{name}={own}" for name, own in OWN_NAMES.items())
    start = f"init study --predictions ocr.csv --copy {columns} policy.unit=image"
    assert "inputs.confidence_scale=100" in Project(tmp_path).demur(start, status=2)
    Project(tmp_path).demur(f"{start} inputs.confidence_scale=100 policy.reviews_per_100=60")
    (project := Project(tmp_path / "study")).repro()
    assert "Version 1 of demur is the champion" in project.demur("promote")
    assert project.demur("compare @champion results").endswith("Verdict: cannot tell\n")

    (run,), metrics = project.runs(), read_json(project.root / "results/metrics.json")
    assert run.data.metrics["raw_threshold"] == metrics["raw_threshold"] > 1
    assert "within_field/test.total.selective_risk" in run.data.metrics
    assert "ocr, 60 per 100, by field" in run.info.run_name
    assert "temperature" not in str(run.data.to_dictionary())

    port = free_port()
    serve = f"mlflow models serve -m models:/demur@champion --env-manager local -p {port}"
    reported = pd.read_parquet(project.root / "results/predictions.parquet")
    live = study.drop(columns="label")
    with project.serving(serve, port, MLFLOW_TRACKING_URI=project.store) as address:
        served = pd.DataFrame(invoke(address, live).json()["predictions"])
        odd = live[:4].assign(confidence=[100, 101, None, "high"])
        odd = invoke(address, pd.concat([odd, live[4:5].assign(predicted=None)])).json()
        rescaled = invoke(address, live.assign(confidence=live.confidence / 100))
    assert rescaled.status_code == 400
    assert "full confidence should be written as 100" in rescaled.json()["message"]
    assert {"", "007"} <= {*served.predicted}
    for name in ("image", "field", "predicted", "confidence"):
        assert served[name].tolist() == reported[name].tolist()
    assert (served.decision == "accept").tolist() == reported.accepted.tolist()
    assert [each["decision"] for each in odd["predictions"]] == ["accept", *["reject"] * 4]


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    """Its classes are numbers, and its confidences run to 100."""
    folder = tmp_path_factory.mktemp("vendor")
    audit(folder, answers(1000, ("0", "1", "2"), scale=100), "inputs.confidence_scale=100")
    return folder


def test_a_served_class_or_confidence_may_be_any_number(vendor, tmp_path):
    save_model(vendor / "bundle.json", tmp_path / "model", Model())
    model = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    assert model.predict(model.input_example).decision[0] != "reject"
    records = [
        {"receipt_id": "a", "predicted": 2, "confidence": 100},
        {"receipt_id": "b", "predicted": 0, "confidence": 40},
    ]
    assert model.predict(pd.DataFrame(records)).decision.tolist() == ["accept", "review"]
    records += [{"receipt_id": "c", "predicted": None, "confidence": 99.5}]
    for key in ("dataframe_records", "inputs"):
        body, schema = json.dumps({key: records}), model.metadata.get_input_schema()
        response = scoring_server.invocations(body, "application/json", model, schema).response
        found = [(a["predicted"], a["decision"]) for a in json.loads(response)["predictions"]]
        assert found == [("2", "accept"), ("0", "review"), (None, "reject")]


def test_such_a_model_cannot_be_run_on_pictures(vendor, tmp_path):
    with pytest.raises(InputError, match="cannot run it on pictures"):
        decide_images(Bundle.load(vendor / "bundle.json"), tmp_path, ["a.jpg"])
    for more in ((), ("--model", tmp_path)):
        said = demur_says("decide", vendor, tmp_path, "--out", tmp_path / "day", *more)
        assert (said.status, "its pictures with --images" in said.err) == (2, True)
