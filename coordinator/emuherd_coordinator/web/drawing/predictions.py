"""Chart a prediction with its error band, and its difference from a reference."""

import numpy as np

from emuherd.arrays import Array
from emuherd.observables import Observable
from emuherd_coordinator.web.drawing.charts import Chart
from emuherd_coordinator.web.drawing.curves import frame


def draw_prediction(
    observable: Observable, values: Array, band: Array, centre: Array | None
) -> list[Chart]:
    """Chart the values, their difference from those at the box's centre, and the band alone."""
    x, references = observable.axes[0].values, [] if centre is None else [centre]
    chart = frame(observable, np.array([values, values + band, *references]))
    for reference in references:
        chart.line(x, reference, "muted dashed", "centre of the box")
    chart.band(x, values - band, values + band, "c0", "2 std")
    chart.line(x, values, "c0", "prediction")
    curves, drawn = np.array([values - band, values, values + band]), [values, *references]
    draw = _in_percent if _suits_percentages(observable, np.array(drawn)) else _in_own_unit
    differences = [draw(observable, curves, reference, "vs. centre") for reference in references]
    return [chart, *differences, draw(observable, curves, values, "2 std")]


def _suits_percentages(observable: Observable, curves: Array) -> bool:
    """A percentage of a curve that crosses zero has a spike there, which means nothing."""
    one_sign = (curves >= 0).all() or (curves <= 0).all()
    relative = observable.positive or observable.measure == "relative"
    return bool(relative and one_sign and curves.any(axis=1).all())


def _in_percent(observable: Observable, curves: Array, reference: Array, title: str) -> Chart:
    kept = reference != 0  # A distance at z = 0 is left out.
    percent = 100 * (curves - reference)[:, kept] / np.abs(reference[kept])
    chart = frame(observable, percent, f"{title} [%]")
    return _with_band(chart, observable.axes[0].values[kept], percent)


def _in_own_unit(observable: Observable, curves: Array, reference: Array, title: str) -> Chart:
    label = f"{title} [{observable.unit}]" if observable.unit else title
    chart = frame(observable, curves - reference, label, own_unit=True)
    return _with_band(chart, observable.axes[0].values, curves - reference)


def _with_band(chart: Chart, x: Array, curves: Array) -> Chart:
    low, middle, high = curves
    chart.band(x, low, high, "c0")
    chart.line(x, middle, "c0")
    return chart
