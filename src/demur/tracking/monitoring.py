"""The monitored series of a policy, as MLflow runs. Its version links to the fullest one.

No run is ever deleted, and none loses a point or an alarm.
"""

import time
from collections.abc import Iterator
from functools import partial

from mlflow.entities import Metric, Run
from mlflow.entities.model_registry import ModelVersion

from demur.files import digest, read_json
from demur.live.monitor.over_time import Trends
from demur.live.monitor.traffic import WHOLE
from demur.reporting.alarms import alarms_of, incidents_of
from demur.reporting.text import markdown
from demur.tracking.metrics import Point, key_part
from demur.tracking.registry import version_of
from demur.tracking.store import Store, every_page
from demur.tracking.view import KIND

MOST_SOURCES = 10
TAG, LINK, BATCHES = "demur.monitors", "demur.monitoring_run", "batches.json"
OPEN_ALARMS, PARAGRAPH = "demur.open_alarms", "**Monitoring:** "


def _points(found: Trends, days: int) -> Iterator[Point]:
    """Of the first `days` batches, with the batch's number as the step."""
    sources = sorted(found.by_source[:MOST_SOURCES], key=lambda trend: trend.source or "")
    for trend in (found.overall, *sources, *found.by_field):
        named = zip(("source", "field"), trend.part, strict=True)
        prefix = "".join(f"by_{by}/{key_part(name)}." for by, name in named if name is not None)
        series: dict[str, list[float | None]] = {
            "reviews_per_100": trend.reviews_per_100,
            "risk_percent": [100 * each.value if each else None for each in trend.risk],
        }
        if trend.part == WHOLE:
            series["rejected_percent"] = [each and 100 * each for each in trend.reject_rate]
            series |= {name: [*getattr(trend, name)] for name in ("receipts", "labelled", "wrong")}
        for name, values in series.items():
            steps = enumerate(values[:days], 1)
            yield from ((prefix + name, value, step) for step, value in steps if value is not None)


def _count(run: Run, tag: str) -> int:
    return int(run.data.tags.get(tag, 0))


def _batches(store: Store, run: Run) -> dict[str, int]:
    """Each batch's id, with the number of its answers. Runs of 0.2.0 have no such list."""
    if BATCHES not in {each.path for each in store.client.list_artifacts(run.info.run_id)}:
        return {}
    with store.downloaded(run, BATCHES) as folder:
        return read_json(folder / BATCHES, dict[str, int])


def _covers(store: Store, found: Trends, run: Run) -> bool:
    """Whether these batches include the run's, in its order, and lack none of its answers."""
    given, alarms = found.history.answers, len(alarms_of(found))
    if not (logged := _batches(store, run)):
        return len(given) >= _count(run, "demur.batches") and alarms >= _count(run, "alarms")
    in_order = [batch for batch in given if batch in logged] == list(logged)
    return in_order and all(given[batch] >= count for batch, count in logged.items())


def _extends(store: Store, found: Trends, run: Run) -> bool:
    """Whether all that the run says still stands. MLflow cannot change a point."""
    points = digest([*_points(found, _count(run, "demur.batches"))])
    stands = run.data.tags.get("demur.series") == points
    return stands and len(alarms_of(found)) >= _count(run, "alarms") and _covers(store, found, run)


def _takes_over(store: Store, found: Trends, linked: Run) -> bool:
    """A look at a part takes the link only if it has new batches, and the first alarm."""
    if _covers(store, found, linked):
        return True
    is_news = found.alarms and not _count(linked, "alarms")
    return bool(is_news and found.history.answers.keys() - _batches(store, linked))


def _write(store: Store, run: Run, found: Trends, page: str) -> None:
    client, run_id, days = store.client, run.info.run_id, len(found.history.batches)
    points, now = [*_points(found, days)], int(time.time() * 1000)
    # Until the last tag is set, the run stands for no series, and no later call extends it.
    client.set_tag(run_id, "demur.series", "unfinished")
    logged = _count(run, "demur.batches")
    client.log_batch(run_id, [Metric(k, v, now, step) for k, v, step in points if step > logged])
    client.log_text(run_id, page, "monitoring.html")
    client.log_dict(run_id, found.history.answers, BATCHES)
    note = "\n\n".join(
        line
        for each in incidents_of(found)
        for line in (
            f"**{markdown(each.headline)}**",
            *(f"- {markdown(sign)}" for sign in each.signs),
            markdown(each.next_step),
        )
    )
    tags = {"alarms": len(alarms_of(found)), "mlflow.note.content": note[:4000] or "No alarm."}
    for key, value in (tags | {"demur.batches": days, "demur.series": digest(points)}).items():
        client.set_tag(run_id, key, value)
    client.set_terminated(run_id)


def _link(store: Store, version: ModelVersion, run: Run, found: Trends) -> None:
    """The description keeps the version's events, and gets one paragraph for the latest look."""
    client, name, number = store.client, version.name, version.version
    alarms = " ".join(each.headline for each in incidents_of(found))
    client.set_model_version_tag(name, number, LINK, run.info.run_id)
    client.set_model_version_tag(name, number, OPEN_ALARMS, alarms[:5000] or "none")
    state = f"ALARM: {markdown(alarms)[:600]}" if alarms else "No alarm."
    latest = markdown(found.history.batches[-1][-100:])
    link = f"#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
    paragraph = f"{PARAGRAPH}{state} See [the batches up to {latest}]({link})."
    events = (client.get_model_version(name, number).description or "").split("\n\n")
    kept = [event for event in events if event and not event.startswith(PARAGRAPH)]
    client.update_model_version(name, number, "\n\n".join([paragraph, *kept]))


def log_trends(store: Store, monitored: Run, found: Trends, page: str) -> str:
    """In an experiment of its own, which keeps these runs out of the table of results."""
    client, version, tags = store.client, version_of(store, monitored), {TAG: monitored.info.run_id}
    experiment = store.experiment_id(place := f"{store.config.experiment} monitoring", KIND)
    earlier = every_page(partial(client.search_runs, [experiment], f"tags.`{TAG}` = '{tags[TAG]}'"))
    name, link = str(monitored.info.run_name), None
    if version:
        name, link = f"{version.name} version {version.version}", version.tags.get(LINK)
        tags |= {"demur.model": version.name, "demur.model_version": str(version.version)}
    earlier.sort(key=lambda run: (run.info.run_id != link, -_count(run, "demur.batches")))
    leads = all(_takes_over(store, found, run) for run in earlier if run.info.run_id == link)
    run = next((run for run in earlier if _extends(store, found, run)), None)
    _write(store, run := run or client.create_run(experiment, tags=tags), found, page)
    client.update_run(run.info.run_id, name=(name := name if leads else f"part of {name}"))
    said = f"Logged to the MLflow run '{name}' ({run.info.run_id}), in the experiment '{place}'."
    if not leads:
        return (
            f"{said} The version still links to the run {link}. To move the link, give all of that "
            "run's batches, in their order and with their answers."
        )
    if version:
        _link(store, version, run, found)
    return said
