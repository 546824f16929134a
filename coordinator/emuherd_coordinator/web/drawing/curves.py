"""Chart any observable from its axes alone, so that a new one needs no code here."""

from collections.abc import Mapping

import numpy as np

from emuherd.arrays import Array
from emuherd.observables import Observable
from emuherd_coordinator.web.drawing.charts import Chart, Scale, colour

_MAX_SLICES = 3
#: A quantity that spans more than this ratio gets a logarithmic scale.
_WIDE = 30
_MAX_DECADES = 10  # On each side of zero, on a symmetric logarithmic scale.


def frame(
    observable: Observable, curves: Array, label: str | None = None, *, own_unit: bool = False
) -> Chart:
    """Make an empty chart for curves whose last axis is the observable's first.

    With a label, they aren't the observable itself. Their scale is then linear, unless they are
    differences in its `own_unit`.
    """
    axis = observable.axes[0]
    log = observable.positive and not label and 0 < curves.min() < curves.max() / _WIDE
    signed = own_unit or not (label or observable.positive)
    return Chart(
        f"{label or observable.description} against {axis.name}",
        Scale.around(axis.label, axis.values, log=axis.scale == "log", margin=0),
        Scale.around(
            label or observable.label,
            curves,
            log=log,
            linear_below=_linear_below(curves) if signed else None,
        ),
    )


def _linear_below(curves: Array) -> float | None:
    """Where a symmetric logarithmic scale turns linear, or None if a linear scale will do.

    Any curve is small where it crosses zero, so it counts as wide only if half of it is.
    """
    sizes = np.abs(curves).reshape(-1, curves.shape[-1]).max(axis=0)
    sizes = sizes[sizes > 0]
    if not len(sizes) or np.median(sizes) >= sizes.max() / _WIDE:
        return None
    small = max(np.quantile(sizes, 0.1), sizes.max() / 10**_MAX_DECADES)
    return 10.0 ** int(np.clip(np.floor(np.log10(small)), -100, 100))


def draw_slices(observable: Observable, values: Array) -> Chart:
    """Draw a line along the first axis for each of a few places on the other axes."""
    columns = values.reshape(len(values), -1)
    shown = np.unique(np.linspace(0, columns.shape[1] - 1, _MAX_SLICES).astype(int))
    chart = frame(observable, columns[:, shown].T)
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
