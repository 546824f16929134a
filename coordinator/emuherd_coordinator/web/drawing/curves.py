"""Chart any observable from its axes alone, so that a new one needs no code here."""

from collections.abc import Mapping

import numpy as np

from emuherd.arrays import Array
from emuherd.observables import Observable
from emuherd_coordinator.web.drawing.charts import Chart, Scale, colour

_MAX_SLICES = 3
#: A positive quantity that spans more than this ratio gets a logarithmic scale.
_WIDE = 30


def frame(observable: Observable, values: Array, label: str | None = None) -> Chart:
    """Make an empty chart for these values. With a label, they aren't the observable itself."""
    axis = observable.axes[0]
    wide = 0 < values.min() < values.max() / _WIDE
    log = observable.positive and wide and not label
    return Chart(
        f"{label or observable.description} against {axis.name}",
        Scale.around(axis.label, axis.values, log=axis.scale == "log", margin=0),
        Scale.around(label or observable.label, values, log=log),
    )


def draw_slices(observable: Observable, values: Array) -> Chart:
    """Draw a line along the first axis for each of a few places on the other axes."""
    columns = values.reshape(len(values), -1)
    shown = np.unique(np.linspace(0, columns.shape[1] - 1, _MAX_SLICES).astype(int))
    chart = frame(observable, columns[:, shown])
    for index, column in enumerate(shown):
        chart.line(
            observable.axes[0].values, columns[:, column], colour(index), place(observable, column)
        )
    return chart


def draw_replicas(observable: Observable, replicas: Mapping[str, Array]) -> tuple[str, list[Chart]]:
    """Draw replicas and their differences from the first, at the place where those are largest."""
    stack = np.array([values.reshape(len(values), -1) for values in replicas.values()])
    reference = np.abs(stack[0]) if observable.positive else np.abs(stack[0]).max()
    with np.errstate(all="ignore"):
        percent = np.nan_to_num(100 * (stack - stack[0]) / reference)
    column = int(np.abs(percent).max(axis=(0, 1)).argmax())
    charts = [
        frame(observable, stack[..., column]),
        frame(observable, percent[..., column], "difference from the first [%]"),
    ]
    for chart, curves in zip(charts, (stack, percent), strict=True):
        for index, label in enumerate(replicas):
            style = colour(index) + (" dashed" if index % 2 else "")
            chart.line(observable.axes[0].values, curves[index, :, column], style, label)
    return place(observable, column), charts


def place(observable: Observable, column: int) -> str:
    """Where a column of the flattened grid lies on the axes after the first."""
    others = observable.axes[1:]
    indices = np.unravel_index(column, observable.shape[1:])
    return ", ".join(
        f"{axis.name} = {axis.nodes[index]:.3g} {axis.unit}".strip()
        for axis, index in zip(others, indices, strict=True)
    )
