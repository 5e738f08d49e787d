"""One complete MLflow run for this result."""

from demur.files import write_json
from demur.pipeline.stage import Results, run_stage
from demur.steps.config import TrackingConfig
from demur.tracking.runs import log_result, workspace_digest
from demur.tracking.store import open_store


def main(results: Results) -> str:
    remedy = "The results are kept in results/, and the next `dvc repro` will log them."
    with open_store(results.section(TrackingConfig), remedy, create=True) as store:
        said = log_result(store, results)
    write_json(results / "tracked.json", {"result": workspace_digest(results)})
    return "\n".join(said)


if __name__ == "__main__":
    run_stage("track", main)
