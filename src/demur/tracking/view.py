"""How an experiment opens in the MLflow UI."""

import json

VIEW = "headline"
HEADLINE = ("selective_risk", "coverage", "reviews_per_100")
# Without this tag, an experiment opens on its empty tracing page.
KIND = {"mlflow.experimentKind": "custom_model_development"}
COLOURS = ("#1f5fa8", "#d98c21", "#1a7142", "#b3261e", "#7b4fa6", "#168a8f", "#8c564b", "#d162a4")


def experiment_tags() -> dict[str, str]:
    """A saved view with the headline figures as its columns."""
    figures = [f"{split}.{name}" for split in ("test", "validation") for name in HEADLINE]
    columns = [f"metrics.`{key}`" for key in ("budget_met", "staff_for", *figures, "temperature")]
    view = {"name": "Headline", "createdAt": 0, "state": json.dumps({"selectedColumns": columns})}
    return {**KIND, f"mlflow.sharedViewState.{VIEW}": json.dumps(view)}


def runs_page(server: str, experiment_id: str) -> str:
    page = f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs"
    return f"{page}?workflowType=machine_learning&viewStateShareKey={VIEW}"
