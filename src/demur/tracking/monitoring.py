"""The monitored series of a policy, as one MLflow run that is linked to its version."""

import time
from collections.abc import Iterator

from mlflow.entities import Metric, Run

from demur.files import digest
from demur.live.monitor.over_time import Trends
from demur.reporting.alarms import alarm_texts
from demur.reporting.text import markdown
from demur.tracking.metrics import Point, key_part
from demur.tracking.registry import version_of
from demur.tracking.store import Store
from demur.tracking.view import KIND

MOST_SOURCES = 10
TAG = "demur.monitors"


def _points(found: Trends, days: int) -> Iterator[Point]:
    """Of the first `days` batches, with the batch's number as the step."""
    for trend in (
        found.overall,
        *sorted(found.by_source[:MOST_SOURCES], key=lambda t: t.source or ""),
    ):
        prefix = "" if trend.source is None else f"by_source/{key_part(trend.source)}."
        series: dict[str, list[float | None]] = {
            "reviews_per_100": trend.reviews_per_100,
            "risk_percent": [100 * each.value if each else None for each in trend.risk],
        }
        if trend.source is None:
            series["rejected_percent"] = [each and 100 * each for each in trend.reject_rate]
            series |= {name: [*getattr(trend, name)] for name in ("receipts", "labelled", "wrong")}
        for name, values in series.items():
            steps = enumerate(values[:days], 1)
            yield from ((prefix + name, value, step) for step, value in steps if value is not None)


def _continued(store: Store, earlier: list[Run], found: Trends) -> tuple[Run | None, int]:
    """The run whose points all still stand, with its count of batches. Any other is deleted.

    MLflow cannot change a point, as a late answer would need.
    """
    kept: tuple[Run | None, int] = None, 0
    for run in earlier:
        days = int(run.data.tags.get("demur.batches", 0))
        if not kept[0] and run.data.tags.get("demur.series") == digest([*_points(found, days)]):
            kept = run, days
        else:
            store.client.delete_run(run.info.run_id)
    return kept


def log_trends(store: Store, monitored: Run, found: Trends, page: str) -> str:
    """In an experiment of its own, which keeps these runs out of the table of results."""
    client, version, monitored_id = (
        store.client,
        version_of(store, monitored),
        monitored.info.run_id,
    )
    experiment = store.experiment_id(place := f"{store.config.experiment} monitoring", KIND)
    earlier = list(client.search_runs([experiment], f"tags.`{TAG}` = '{monitored_id}'"))
    run, logged = _continued(store, earlier, found)
    name = f"{version.name} version {version.version}" if version else str(monitored.info.run_name)
    run_id = (
        run or client.create_run(experiment, tags={TAG: monitored_id}, run_name=name)
    ).info.run_id
    points, now = [*_points(found, len(found.batches))], int(time.time() * 1000)
    # Until the last tags are set, the run stands for no series, and the next call replaces it.
    client.set_tag(run_id, "demur.series", "unfinished")
    client.log_batch(
        run_id, [Metric(k, value, now, step) for k, value, step in points if step > logged]
    )
    client.log_text(run_id, page, "monitoring.html")
    alarms = [markdown(str(alarm)) for alarm in alarm_texts(found)]
    tags = {"alarms": len(alarms), "mlflow.note.content": "\n\n".join(alarms)[:4000] or "No alarm."}
    if version:
        tags |= {"demur.model": version.name, "demur.model_version": version.version}
        client.set_model_version_tag(version.name, version.version, "demur.monitoring_run", run_id)
    for key, value in (
        tags | {"demur.batches": len(found.batches), "demur.series": digest(points)}
    ).items():
        client.set_tag(run_id, key, value)
    client.set_terminated(run_id)
    return f"Logged to the MLflow run '{name}' ({run_id}), in the experiment '{place}'."
