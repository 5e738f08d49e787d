"""How an experiment opens in the MLflow UI."""

import json

VIEW = "headline"
# The UI sorts chart groups by name, cuts titles at the end, and rounds to two decimals. So each
# headline figure heads the chart view in a numbered group of its own, with shares in percent.
HEADLINE = {
    "selective_risk": ("1 wrong percent", 100),
    "reviews_per_100": ("2 reviews per 100", 1),
    "coverage": ("3 accepted percent", 100),
}
# A run's own risk is counted by its unit and by whether it fuses. These are each counted one way:
# by one answer a receipt, by any photo of a receipt, and by image.
RISKS = ONE_ANSWER, ANY_PHOTO, BY_IMAGE = (
    "wrong_percent",
    "any_wrong_percent",
    "image_wrong_percent",
)
GROUPS = (
    *(group for group, _ in HEADLINE.values()),
    *("curves", "with_degraded", "with_intervals"),
    *("within_label", "within_predicted", "within_source", "Model metrics"),
)
# Without this tag, an experiment opens on its empty tracing page.
KIND = {"mlflow.experimentKind": "custom_model_development"}
COLOURS = ("#1f5fa8", "#d98c21", "#1a7142", "#b3261e", "#7b4fa6", "#168a8f", "#8c564b", "#d162a4")


def colour_after(last: str | None) -> str:
    """Runs take the colours in turn, so that neighbours in a chart differ."""
    return COLOURS[(COLOURS.index(last) + 1) % len(COLOURS) if last in COLOURS else 0]


def _columns(earlier_runs: bool) -> dict[str, int]:
    """Each with its width in pixels. The UI leaves out a column that no run has."""

    def figures(split: str) -> dict[str, int]:
        keys = [*RISKS, "reviews_per_100", "cost_per_100", *["selective_risk"] * earlier_runs]
        return {f"metrics.`{split}.{key}`": 30 + 7 * len(split + key) for key in keys}

    return {
        "tags.`verdict`": 125,
        "params.`model`": 80,
        "tags.`budget`": 115,
        "tags.`assurance`": 85,
        "tags.`options`": 100,
        **figures("test"),
        "metrics.`staff_for`": 90,
        "metrics.`raw_threshold`": 120,
        **figures("validation"),
    }


def experiment_tags(earlier_runs: bool = False) -> dict[str, str]:
    """A saved view with the headline figures as its columns, and charts as wide as the page.

    `earlier_runs`: some were logged without RISKS, so that their own risk is shown too.
    """
    columns = _columns(earlier_runs)
    widths = {"attributes.`Run Name`": 260, **columns}
    sections = [
        {"uuid": name, "name": name, "display": True, "columns": 1, "cardHeight": 240}
        | {"isReordered": False, "deleted": False, "isGenerated": True}
        for name in GROUPS
    ]
    state = {"selectedColumns": [*columns], "columnOrder": [*widths], "columnWidths": widths}
    state_of_charts = {"compareRunCharts": [], "compareRunSections": sections}
    view = {"name": "Headline", "createdAt": 0, "state": json.dumps({**state, **state_of_charts})}
    return {**KIND, f"mlflow.sharedViewState.{VIEW}": json.dumps(view)}


def runs_page(server: str, experiment_id: str) -> str:
    page = f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs"
    return f"{page}?workflowType=machine_learning&viewStateShareKey={VIEW}"
