"""The explorer: a slider for each parameter, and the prediction with its error band."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from flask import Blueprint, render_template, request

import emuherd
from emuherd.arrays import Array, Values
from emuherd.observables import Observable
from emuherd.parameters import Point
from emuherd_coordinator.web.drawing.charts import Chart
from emuherd_coordinator.web.drawing.curves import frame
from emuherd_coordinator.web.site import site
from emuherd_coordinator.web.versions import load_version, requested_predictor, requested_version

blueprint = Blueprint("explorer", __name__)


@dataclass(frozen=True)
class Slider:
    """A slider from 0 to 1 along a design coordinate or an axis, so that it can't leave the box."""

    key: str
    label: str
    position: float
    value: float


@blueprint.get("/explorer")
def page() -> str:
    if (version := requested_version()) is None:
        return render_template("explorer.html", version=None)
    emulator, predictor = load_version(version), requested_predictor(version)
    space, others = emulator.space, predictor.observable.axes[1:]
    positions = [_position(f"p.{name}", 0.5) for name in space.varied]
    # wa falls as its coordinate rises, and a slider should rise with its parameter.
    unit = [
        1 - at if parameter.coordinate else at
        for at, parameter in zip(positions, space.varied.values(), strict=True)
    ]
    centre, point = space.points(np.array([[0.5] * len(unit), unit]))
    labels = site().folder.campaign.labels
    sliders = [
        Slider(f"p.{name}", labels[name], position, point[name])
        for name, position in zip(space.varied, positions, strict=True)
    ]
    axes = {}
    for axis in others:
        position = _position(f"a.{axis.name}", 0.0)
        axes[axis.name] = float(np.interp(position, np.linspace(0, 1, len(axis.nodes)), axis.nodes))
        sliders.append(Slider(f"a.{axis.name}", axis.label, position, axes[axis.name]))
    return render_template(
        "explorer.html",
        version=version,
        names=list(emulator),
        observable=predictor.observable,
        sliders=sliders,
        tied=any(parameter.coordinate for parameter in space.varied.values()),
        **_prediction(predictor, point, centre, axes),
    )


def _prediction(
    predictor: emuherd.Predictor, point: Point, centre: Point, axes: Values
) -> dict[str, Any]:
    observable = predictor.observable
    try:
        values, band = predictor(point, **axes), 2 * predictor.std(point, **axes)
    except emuherd.ParameterError as error:  # The page says which edge the sliders have crossed.
        return {"refusal": str(error), "scalar": None, "charts": []}
    if not observable.axes:
        return {"refusal": None, "scalar": (float(values), float(band)), "charts": []}
    references = [predictor(centre, **axes)] if predictor.contains(centre) else []
    x = observable.axes[0].values
    chart = frame(observable, np.array([values, values + band, *references]))
    for reference in references:
        chart.line(x, reference, "muted dashed", "centre of the box")
    chart.band(x, values - band, values + band, "c0", "2 std")
    chart.line(x, values, "c0", "prediction")
    charts = [_relative(observable, values, band, r, "vs. centre [%]") for r in references]
    charts.append(_relative(observable, values, band, values, "2 std [%]"))
    return {"refusal": None, "scalar": None, "charts": [chart, *filter(None, charts)]}


def _relative(
    observable: Observable, values: Array, band: Array, whole: Array, label: str
) -> Chart | None:
    """Chart the values as percentages off `whole`, except where that is zero."""
    drawn = whole != 0
    if not drawn.any():
        return None
    x = observable.axes[0].values[drawn]
    curves = np.array([values - band, values, values + band])
    percent = 100 * (curves - whole)[:, drawn] / np.abs(whole[drawn])
    chart = frame(observable, percent, label)
    chart.band(x, percent[0], percent[2], "c0")
    chart.line(x, percent[1], "c0")
    return chart


def _position(key: str, default: float) -> float:
    position = request.args.get(key, default, type=float)
    return min(max(position, 0.0), 1.0) if math.isfinite(position) else default
