"""Which parameters move an observable: Sobol indices and main effects along its axis."""

from functools import lru_cache
from math import ceil

import numpy as np
from flask import Blueprint, Response, abort, render_template, request

import emuherd
from emuherd.observables import Observable
from emuherd.sensitivity import Sensitivity, sensitivity
from emuherd_coordinator.insight.sensitivity import sensitivity_rows, shown_effects
from emuherd_coordinator.web.drawing.charts import COLOURS, Chart, Scale, colour
from emuherd_coordinator.web.drawing.curves import frame
from emuherd_coordinator.web.replies import as_csv
from emuherd_coordinator.web.versions import load_version, requested_predictor, requested_version

blueprint = Blueprint("sensitivity", __name__)

_SAMPLES = 1024
_MAX_CHOICES = 12  # So many of a held axis's nodes are offered.


@blueprint.get("/sensitivity")
def page() -> str:
    if (version := requested_version()) is None:
        return render_template("sensitivity.html", version=None)
    predictor = requested_predictor(version)
    observable, choices = predictor.observable, _choices(predictor.observable)
    result = _requested(predictor)
    shares = [result.first_order, result.total, result.error]
    return render_template(
        "sensitivity.html",
        version=version,
        names=[n for n, values in load_version(version).items() if not values.parts[0].domain],
        observable=observable,
        choices={name: list(item) for name, item in choices.items()},
        held={name: f"{value:.4g}" for name, value in result.held.items()},
        rows=sorted(
            zip(result.labels, *(values.mean(axis=1) for values in shares), strict=True),
            key=lambda row: -row[2],
        ),
        indices=_indices(observable, result) if result.axis else {},
        effects=_effects(observable, result),
    )


@blueprint.get("/sensitivity.csv")
def table() -> Response:
    predictor = requested_predictor(
        requested_version() or abort(404, "No emulator is trained yet.")
    )
    header, *rows = sensitivity_rows(_requested(predictor))
    # As numbers, or a spreadsheet would be told that the negative ones are text.
    first = header.index("parameter") + 1
    cells = ([*row[:first], *(float(str(cell)) for cell in row[first:])] for row in rows)
    return as_csv(f"sensitivity-{predictor.observable.name}", list(map(str, header)), cells)


def _choices(observable: Observable) -> dict[str, dict[str, float]]:
    return {
        axis.name: {
            f"{node:.4g}": node for node in axis.nodes[:: ceil(len(axis.nodes) / _MAX_CHOICES)]
        }
        for axis in observable.axes[1:]
    }


def _requested(predictor: emuherd.Predictor) -> Sensitivity:
    held = tuple(
        (name, nodes.get(request.args.get(f"a.{name}", ""), next(iter(nodes.values()))))
        for name, nodes in _choices(predictor.observable).items()
    )
    try:
        return _measured(predictor, held)
    except emuherd.EmuherdError as error:
        abort(404, str(error))


@lru_cache(16)
def _measured(predictor: emuherd.Predictor, held: tuple[tuple[str, float], ...]) -> Sensitivity:
    return sensitivity(predictor, samples=_SAMPLES, seed=1, **dict(held))


def _indices(observable: Observable, result: Sensitivity) -> dict[str, Chart]:
    charts = {}
    for title, shares in (("First-order index", result.first_order), ("Total index", result.total)):
        chart = charts[title] = frame(observable, np.array([0, 1]), "share of the variance")
        for index, name in enumerate(result.labels):
            style = colour(index) + (" dashed" if index // COLOURS % 2 else "")
            chart.line(observable.axes[0].values, shares[index], style, name)
    return charts


def _effects(observable: Observable, result: Sensitivity) -> dict[str, Chart]:
    (unit, effects), charts = shown_effects(observable, result), {}
    for name, levels, curves in zip(result.labels, result.levels, effects, strict=True):
        if result.axis:
            chart = frame(observable, effects, unit)
            for index, (level, effect) in enumerate(zip(levels, curves, strict=True)):
                chart.line(result.axis.values, effect, colour(index), f"{level:.4g}")
        else:
            scales = Scale.around(name, levels, margin=0), Scale.around(unit, effects)
            chart = Chart(f"The main effect of {name}", *scales)
            chart.line(levels, curves[:, 0], "c0")
        charts[name] = chart
    return charts
