"""One complete MLflow run for this result."""

from demur.files import write_json
from demur.project.stage import stage
from demur.steps.config import TrackingConfig
from demur.tracking.runs import log_result, workspace_digest
from demur.tracking.store import open_store

with stage("track") as results:
    remedy = "The results are kept in results/, and the next `dvc repro` will log them."
    with open_store(results.section(TrackingConfig), remedy, create=True) as store:
        print(*log_result(store, results), sep="\n")
    write_json(results / "tracked.json", {"result": workspace_digest(results)})
