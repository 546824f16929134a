"""Which parameters move an observable: Sobol indices and main effects along its axis."""

from functools import lru_cache
from typing import Any

import numpy as np
from flask import Blueprint, Response, abort, render_template

import emuherd
from emuherd.errors import InputError
from emuherd.observables import Observable
from emuherd.sensitivity import Sensitivity, sensitivity
from emuherd_coordinator.insight.sensitivity import sensitivity_rows, shown_effects
from emuherd_coordinator.web.drawing.charts import Chart, Scale, line_style
from emuherd_coordinator.web.drawing.curves import frame
from emuherd_coordinator.web.fields import field_query, field_values, held_fields
from emuherd_coordinator.web.pages.refusals import plain_refusal
from emuherd_coordinator.web.replies import as_csv
from emuherd_coordinator.web.versions import (
    current_version,
    load_version,
    requested_predictor,
    requested_version,
    required_version,
)

blueprint = Blueprint("sensitivity", __name__)

_SAMPLES = 1024
#: From a parameter's lowest level to its highest: blue, through grey, to red.
_LEVEL_STYLES = ("c0", "c5 dashed", "muted dotted", "c1 dashed", "c7")


@blueprint.get("/sensitivity")
def page() -> str:
    if (version := requested_version()) is None:
        return render_template("sensitivity.html", version=None)
    predictor = requested_predictor(version)
    observable, held = predictor.observable, held_fields(predictor.observable.axes)
    refusal, shown = None, None
    try:
        shown = _shown(observable, _requested(predictor))
    except InputError as error:
        refusal = plain_refusal(error, predictor.space)
    return render_template(
        "sensitivity.html",
        version=version,
        current=current_version(),
        names=[n for n, values in load_version(version).items() if not values.parts[0].domain],
        observable=observable,
        held=held,
        query={"observable": observable.name, **field_query(held)},
        refusal=refusal,
        shown=shown,
    )


@blueprint.get("/sensitivity.csv")
def table() -> Response:
    predictor = requested_predictor(version := required_version())
    try:
        result = _requested(predictor)
    except InputError as error:
        abort(400, plain_refusal(error, predictor.space))
    header, *rows = sensitivity_rows(result, version.number)
    held = "".join(f"-{name}{value:g}" for name, value in result.held.items())
    name = f"sensitivity-{predictor.observable.name}{held}-v{version.number}"
    return as_csv(name, list(map(str, header)), rows)


def _requested(predictor: emuherd.Predictor) -> Sensitivity:
    if predictor.parts[0].domain:
        abort(404, "It is fitted only near the likelihood's peak, and not over the whole box.")
    held = field_values(held_fields(predictor.observable.axes))
    return _measured(predictor, tuple(held.items()))


@lru_cache(16)
def _measured(predictor: emuherd.Predictor, held: tuple[tuple[str, float], ...]) -> Sensitivity:
    return sensitivity(predictor, samples=_SAMPLES, seed=1, **dict(held))


def _shown(observable: Observable, result: Sensitivity) -> dict[str, Any]:
    """What the page shows: the mean shares, largest first, and the charts."""
    shares = (values.mean(axis=1) for values in (result.first_order, result.total, result.error))
    return {
        "rows": sorted(zip(result.labels, *shares, strict=True), key=lambda row: -row[2]),
        "indices": _indices(observable, result) if result.axis else {},
        "effects": _effects(observable, result),
    }


def _indices(observable: Observable, result: Sensitivity) -> dict[str, Chart]:
    charts = {}
    for title, shares in (("First-order index", result.first_order), ("Total index", result.total)):
        chart = charts[title] = frame(observable, np.array([0, 1]), "share of the variance")
        for index, name in enumerate(result.labels):
            chart.line(observable.axes[0].values, shares[index], line_style(index), name)
    return charts


def _effects(observable: Observable, result: Sensitivity) -> dict[str, Chart]:
    (unit, effects), charts = shown_effects(observable, result), {}
    for name, levels, curves in zip(result.labels, result.levels, effects, strict=True):
        if result.axis:
            chart = frame(observable, effects, unit, own_unit=not observable.positive)
            for level, effect, style in zip(levels, curves, _LEVEL_STYLES, strict=True):
                chart.line(result.axis.values, effect, style, f"{level:.6g}")
        else:
            scales = Scale.around(name, levels, margin=0), Scale.around(unit, effects)
            chart = Chart(f"The main effect of {name}", *scales)
            chart.line(levels, curves[:, 0], "c0")
        charts[name] = chart
    return charts
