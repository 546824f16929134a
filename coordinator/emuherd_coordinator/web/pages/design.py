"""The design in any two parameters, and one point's tasks and results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
from flask import Blueprint, Response, abort, render_template, request, send_file, url_for

from emuherd.jobs.outputs import MapOutput
from emuherd.jobs.results import decode
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.points import HOLDOUT_TIER
from emuherd_coordinator.ledger.views import browsing
from emuherd_coordinator.ledger.views.browsing import PointRow, TaskRow
from emuherd_coordinator.ledger.views.workload import setbacks
from emuherd_coordinator.results.maps import stored_map
from emuherd_coordinator.storage.store import DamagedResultError
from emuherd_coordinator.tables.points import REASON, STATE, TIER
from emuherd_coordinator.web.drawing.charts import Chart, Scale, colour
from emuherd_coordinator.web.drawing.curves import draw_slices
from emuherd_coordinator.web.formats import FILTERS
from emuherd_coordinator.web.replies import as_csv
from emuherd_coordinator.web.site import ID, site

blueprint = Blueprint("design", __name__)

_MAX_DOTS = 1500
_ROWS_A_PAGE = 40


@blueprint.get("/design")
def page() -> str:
    names = list(site().folder.campaign.space.varied)
    x, y = request.args.get("x", names[0]), request.args.get("y", names[min(1, len(names) - 1)])
    by = request.args.get("by", "state")
    if not {x, y} <= set(names) or by not in ("state", "tier"):
        abort(404, "This campaign has no such parameter or colouring.")
    after = min(max(request.args.get("after", 0, type=int), 0), 2**62)
    with site().folder.ledger.reading() as db:
        total, sample = browsing.sample_points(db, _MAX_DOTS)
        listed = browsing.points_after(db, after, _ROWS_A_PAGE + 1)
        troubles = setbacks(db)
    return render_template(
        "design.html",
        names=names,
        choice={"x": x, "y": y, "by": by},
        chart=_scatter(sample, x, y, by) if sample else None,
        shown=len(sample),
        total=total,
        rows=listed[:_ROWS_A_PAGE],
        earlier=max(after - _ROWS_A_PAGE, 0) if after else None,
        later=listed[-2].id if len(listed) > _ROWS_A_PAGE else None,
        setbacks=troubles,
    )


@blueprint.get("/points.csv")
def export() -> Response:
    names = site().folder.campaign.space.names
    with site().folder.ledger.reading() as db:
        points = browsing.points_after(db, 0, -1)
        # A table of points has one line for each.
        reasons = {n: " ".join(text.split()) for n, text in browsing.reasons_by_point(db).items()}
    rows = (
        [p.name, p.tier, p.state, reasons.get(p.id, ""), *(p.parameters[name] for name in names)]
        for p in points
    )
    return as_csv("points", ["model", TIER, STATE, REASON, *names], rows)


@blueprint.get(f"/points/<{ID}:number>")
def point(number: int) -> str:
    with site().folder.ledger.reading() as db:
        row = browsing.find_point(db, number) or abort(404, "There is no such point.")
        tasks, jobs = browsing.point_tasks(db, number), pinned_jobs(db)
    scalars, charts = [], []
    for task in tasks:
        if task.realisation is not None:  # Its analysis shows what they give together.
            continue
        outputs = jobs[task.job].job.outputs
        with suppress(DamagedResultError):
            arrays = decode(site().folder.store.get(task.digest), outputs) if task.digest else {}
            for output in outputs.values() if arrays else ():
                if output.name in {other.training.noise for other in outputs.values()}:
                    continue
                if output.axes:
                    trusted = output.model_copy(update={"axes": output.trusted_axes})
                    kept = np.isin(output.axes[0].nodes, trusted.axes[0].nodes)
                    charts.append((output, draw_slices(trusted, arrays[output.name][kept])))
                elif not output.shape:
                    scalars.append((output, float(arrays[output.name])))
    maps = [
        (task, output)
        for task in tasks
        for output in jobs[task.job].job.maps.values()
        if task.digest and site().folder.store.maps.path(task.digest, output.name).exists()
    ]
    shown = {"scalars": scalars, "charts": charts, "maps": maps}
    return render_template(
        "point.html", point=row, tasks=tasks, stages=list(_stages(tasks)), **shown
    )


@blueprint.get(f"/points/<{ID}:number>/maps/<digest>/<name>.png")
def map_picture(number: int, digest: str, name: str) -> Response:
    output, file = _intact_map(number, digest, name)
    return Response(_picture(file, output.label), mimetype="image/png")


@blueprint.get(f"/points/<{ID}:number>/maps/<digest>/<name>.npy")
def map_file(number: int, digest: str, name: str) -> Response:
    _, file = _intact_map(number, digest, name)
    return send_file(file, as_attachment=True, download_name=f"{name}-{digest[:12]}.npy")


@lru_cache(32)
def _picture(file: Path, label: str) -> bytes:
    from emuherd.sky.picture import picture  # Matplotlib is slow to import.

    return picture(np.load(file, mmap_mode="r"), label)


def _intact_map(number: int, digest: str, name: str) -> tuple[MapOutput, Path]:
    """One of a point's maps, and its file."""
    with site().folder.ledger.reading() as db:
        tasks, jobs = browsing.point_tasks(db, number), pinned_jobs(db)
    own = [jobs[task.job].job for task in tasks if task.digest == digest]
    if not own or name not in own[0].maps:
        abort(404, "There is no such map.")
    if stored_map(site().folder.store, digest, own[0], name) is None:
        abort(404, "That map is missing or damaged.")
    return own[0].maps[name], site().folder.store.maps.path(digest, name).resolve()


def _scatter(points: Sequence[PointRow], x: str, y: str, by: str) -> Chart:
    campaign = site().folder.campaign
    # The whole box, so that an empty corner shows.
    box = campaign.space.from_unit(np.outer([0, 1], np.ones(len(campaign.space.varied))))
    chart = Chart(
        f"Points in {x} and {y}, coloured by {by}. The table below lists them.",
        Scale.around(campaign.labels[x], box[x]),
        Scale.around(campaign.labels[y], box[y]),
    )
    groups = defaultdict(list)
    for point in points:
        if by == "state":  # The most severe are drawn last, on top.
            groups[browsing.SEVERITY.index(point.state), point.state, point.state].append(point)
        else:
            style = "hollow" if point.tier <= HOLDOUT_TIER else colour(point.tier - 1)
            groups[point.tier, FILTERS["tier"](point.tier), style].append(point)
    prefix = url_for("design.point", number=0)[:-1]
    for (_, label, style), members in sorted(groups.items()):
        chart.scatter(
            [point.parameters[x] for point in members],
            [point.parameters[y] for point in members],
            style,
            [f"{point.name}: {label}" for point in members],
            [f"{prefix}{point.id}" for point in members],
        )
        chart.legend[label] = f"dot {style}"
    return chart


def _stages(tasks: Sequence[TaskRow]) -> Iterator[list[TaskRow]]:
    """Yield the task graph's columns: each task stands to the right of all that it needs."""
    depths: dict[str, int] = {}
    for task in tasks:
        depths[task.job] = 1 + max((depths[need] for need in task.needs), default=-1)
    for depth in sorted(set(depths.values())):
        yield [task for task in tasks if depths[task.job] == depth]
