"""The overview: how far, how fast, what is wrong, and how good the emulator is."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from flask import Blueprint, render_template, url_for

from emuherd_coordinator.insight.status import Status
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.views import browsing
from emuherd_coordinator.points import submission
from emuherd_coordinator.training.watch import TrainingState
from emuherd_coordinator.web.drawing.charts import Chart, Scale
from emuherd_coordinator.web.site import site

blueprint = Blueprint("overview", __name__)

_BINS = 24
_TIME_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


@dataclass(frozen=True)
class Concern:
    """One line under "Needs attention"."""

    text: str
    link: str | None = None
    severe: bool = False


@blueprint.get("/")
def page() -> str:
    folder, status, now = site().folder, site().status(), time.time()
    training = site().trainer.state()
    with folder.ledger.reading() as db:
        concerns = list(_concerns(db, status, training))
        throughput = _throughput(db, now)
    return render_template(
        "overview.html",
        status=status,
        training=training,
        concerns=concerns,
        throughput=throughput,
        next_tier=submission.next_tier(folder),
        now=now,
    )


def _concerns(db: Db, status: Status, training: TrainingState | None) -> Iterator[Concern]:
    crowd, emulators = site().crowd, url_for("emulators.index")
    if problem := site().folder.problem:
        yield Concern(problem, severe=True)
    if crowd and crowd.dispatcher.trouble:
        yield Concern(f"{crowd.dispatcher.trouble} No work goes out.", severe=True)
    if status.emulator and status.emulator.marked:
        text = "The current emulator rests on withdrawn results. Retrain once they are redone."
        yield Concern(text, emulators, severe=True)
    if training and training.failure:
        yield Concern(f"The last training failed. {training.failure}", emulators, severe=True)
    if status.passed_over:
        yield Concern(status.passed_over, emulators)
    if failed := status.tasks.failed:
        causes = Counter(task.reason for task in status.setbacks if task.attempts)
        cause = causes.most_common(1)[0][0] if causes else "an input failed"
        text = f"Failed tasks: {failed:,}. Most often, {cause.rstrip('.')[:200]}."
        yield Concern(text, url_for("design.page", _anchor="setbacks"), severe=True)
    if status.paused:
        yield Concern("The campaign is paused, so no work goes out.")
    elif status.tasks.unfinished and not status.scheduled:
        yield Concern("Nothing is computing. Start 'emuherd run', or 'emuherd serve' with Redis.")
    yield from map(Concern, (*status.outdated, *status.damaged))
    for sentence in status.waiting:
        yield Concern(sentence, url_for("hosts.index"))
    if disputes := browsing.open_dispute_count(db):
        text = f"Tasks whose replicas disagree: {disputes:,}."
        yield Concern(text, url_for("hosts.index", _anchor="disputes"))
    if caught := browsing.caught_host_count(db):
        text = f"Hosts caught with a wrong result, and not banned: {caught:,}."
        yield Concern(text, url_for("hosts.index", sort="strikes"))


def _throughput(db: Db, now: float) -> Chart | None:
    span, counts = browsing.finishes_over_time(db, now, _BINS)
    if not counts.any():
        return None
    unit, size = next((pair for pair in _TIME_UNITS if span >= 3 * pair[1]), _TIME_UNITS[-1])
    edges, rates = np.linspace(span, 0, _BINS + 1) / size, counts * size * _BINS / span
    chart = Chart(
        "Tasks finished over time",
        Scale(f"{unit}s ago", edges[0], 0),
        Scale(f"tasks finished per {unit}", 0, 1.1 * rates.max()),
    )
    x, y = np.repeat(edges, 2)[1:-1], np.repeat(rates, 2)
    chart.band(x, 0 * y, y, "c0")
    chart.line(x, y, "c0")
    return chart
