"""Which parameters move an observable: Sobol indices and main effects along its axis."""

from functools import lru_cache

import numpy as np
from flask import Blueprint, Response, abort, render_template, request

import emuherd
from emuherd.observables import Observable
from emuherd.sensitivity import Sensitivity, sensitivity
from emuherd_coordinator.insight.sensitivity import sensitivity_rows, shown_effects
from emuherd_coordinator.web.drawing.charts import COLOURS, Chart, Scale, colour
from emuherd_coordinator.web.drawing.curves import frame
from emuherd_coordinator.web.replies import as_csv
from emuherd_coordinator.web.versions import asked_predictor, asked_version, load_version

blueprint = Blueprint("sensitivity", __name__)

_SAMPLES = 1024
_MOST_CHOICES = 12  # Of a held axis's nodes.


@blueprint.get("/sensitivity")
def page() -> str:
    if (version := asked_version()) is None:
        return render_template("sensitivity.html", version=None)
    predictor = asked_predictor(version)
    observable, choices = predictor.observable, _choices(predictor.observable)
    found = _asked(predictor)
    shares = [found.first_order, found.total, found.error]
    return render_template(
        "sensitivity.html",
        version=version,
        names=[n for n, each in load_version(version).items() if not each.parts[0].domain],
        observable=observable,
        choices={name: list(each) for name, each in choices.items()},
        held={name: f"{value:.4g}" for name, value in found.held.items()},
        rows=sorted(
            zip(found.labels, *(each.mean(axis=1) for each in shares), strict=True),
            key=lambda row: -row[2],
        ),
        indices=_indices(observable, found) if found.axis else {},
        effects=_effects(observable, found),
    )


@blueprint.get("/sensitivity.csv")
def table() -> Response:
    predictor = asked_predictor(asked_version() or abort(404, "No emulator is trained yet."))
    header, *rows = sensitivity_rows(_asked(predictor))
    # As numbers, or a spreadsheet would be told that the negative ones are text.
    first = header.index("parameter") + 1
    cells = ([*row[:first], *(float(str(each)) for each in row[first:])] for row in rows)
    return as_csv(f"sensitivity-{predictor.observable.name}", list(map(str, header)), cells)


def _choices(observable: Observable) -> dict[str, dict[str, float]]:
    return {
        axis.name: {
            f"{node:.4g}": node for node in axis.nodes[:: -(-len(axis.nodes) // _MOST_CHOICES)]
        }
        for axis in observable.axes[1:]
    }


def _asked(predictor: emuherd.Predictor) -> Sensitivity:
    held = tuple(
        (name, each.get(request.args.get(f"a.{name}", ""), next(iter(each.values()))))
        for name, each in _choices(predictor.observable).items()
    )
    try:
        return _measured(predictor, held)
    except emuherd.EmuherdError as error:
        abort(404, str(error))


@lru_cache(16)
def _measured(predictor: emuherd.Predictor, held: tuple[tuple[str, float], ...]) -> Sensitivity:
    return sensitivity(predictor, samples=_SAMPLES, seed=1, **dict(held))


def _indices(observable: Observable, found: Sensitivity) -> dict[str, Chart]:
    charts = {}
    for title, shares in (("First-order index", found.first_order), ("Total index", found.total)):
        chart = charts[title] = frame(observable, np.array([0, 1]), "share of the variance")
        for index, name in enumerate(found.labels):
            style = colour(index) + " dashed" * (index // COLOURS % 2)
            chart.line(observable.axes[0].values, shares[index], style, name)
    return charts


def _effects(observable: Observable, found: Sensitivity) -> dict[str, Chart]:
    (unit, effects), charts = shown_effects(observable, found), {}
    for name, levels, own in zip(found.labels, found.levels, effects, strict=True):
        if found.axis:
            chart = frame(observable, effects, unit)
            for index, (level, effect) in enumerate(zip(levels, own, strict=True)):
                chart.line(found.axis.values, effect, colour(index), f"{level:.4g}")
        else:
            scales = Scale.around(name, levels, margin=0), Scale.around(unit, effects)
            chart = Chart(f"The main effect of {name}", *scales)
            chart.line(levels, own[:, 0], "c0")
        charts[name] = chart
    return charts
