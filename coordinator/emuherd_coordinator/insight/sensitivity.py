"""A sensitivity as a table and as a picture."""

import io
import math
from collections.abc import Iterable, Iterator

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emuherd.arrays import Array
from emuherd.observables import Observable
from emuherd.sensitivity import LEVELS, Sensitivity

_ACROSS = 4


def sensitivity_rows(result: Sensitivity, version: int | None) -> Iterator[list[object]]:
    """Yield the header, then a row for each place on the axis and each parameter.

    A row ends with what it was measured for: the design coordinate and its levels, the axes that
    were held, and the emulator's version.
    """
    effects, levels = ([f"{kind}_{100 * at:.0f}" for at in LEVELS] for kind in ("effect", "level"))
    places = [[node] for node in result.axis.nodes] if result.axis else [[]]
    axis = [result.axis.name] if result.axis else []
    measured = ["first_order", "total", "error", "mean", *effects]
    yield [*axis, "parameter", *measured, "coordinate", *levels, *result.held, "version"]
    for at, place in enumerate(places):
        for index, name in enumerate(result.parameters):
            shares = (
                round(float(array[index, at]), 4)
                for array in (result.first_order, result.total, result.error)
            )
            sizes = _rounded([result.mean[at], *result.main_effects[index, :, at]], 5)
            coordinate = [result.labels[index], *_rounded(result.levels[index], 8)]
            yield [*place, name, *shares, *sizes, *coordinate, *result.held.values(), version]


def _rounded(values: Iterable[float], digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]


def shown_effects(observable: Observable, result: Sensitivity) -> tuple[str, Array]:
    """The name of a unit that suits the whole axis, and the main effects in it."""
    if observable.positive:
        return "% of the mean", 100 * result.main_effects / result.mean
    return observable.label, result.main_effects


def draw_sensitivity(observable: Observable, result: Sensitivity, kind: str) -> bytes:
    """Draw the Sobol indices and main effects, and return a file of this kind, such as "png"."""
    rows = math.ceil(len(result.labels) / _ACROSS)
    figure = Figure(figsize=(12, 3.8 + 2.4 * rows), dpi=100, layout="constrained")
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=[3.8, 2.4 * rows]).flat
    held = "".join(f" at {name} = {value:g}" for name, value in result.held.items())
    above.suptitle(f"What moves {observable.name}{held}")
    indices = {"First-order Sobol index": result.first_order, "Total Sobol index": result.total}
    for panel, (title, shares) in zip(
        above.subplots(1, 2, sharey=True), indices.items(), strict=True
    ):
        panel.set_title(title, loc="left", fontsize=10)
        if result.axis:
            for index, name in enumerate(result.labels):
                style = "-" if index < 10 else "--"  # Matplotlib has ten colours.
                panel.plot(result.axis.values, shares[index], style, label=name)
            _label_axis(panel, result)
        else:
            panel.barh(result.labels, shares[:, 0], xerr=result.error[:, 0])
    if result.axis:
        panel.legend(fontsize=8, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    unit, effects = shown_effects(observable, result)
    panels = np.ravel(below.subplots(rows, _ACROSS, sharey=True))
    below.supylabel(f"Main effect: {unit}".replace("$", r"\$"), fontsize=10)
    for panel, name, levels, curves in zip(
        panels, result.labels, result.levels, effects, strict=False
    ):
        panel.set_title(name, loc="left", fontsize=10)
        if not result.axis:
            panel.plot(levels, curves[:, 0], "o-")
            continue
        for share, level, effect in zip(LEVELS, levels, curves, strict=True):
            colour = colormaps["viridis"](0.9 * share)
            panel.plot(result.axis.values, effect, color=colour, label=f"{level:.4g}")
        panel.legend(fontsize=7, frameon=False, ncols=2)
        _label_axis(panel, result)
    for panel in panels[len(result.labels) :]:
        panel.set_axis_off()
    figure.savefig(picture := io.BytesIO(), format=kind)
    return picture.getvalue()


def _label_axis(panel: Axes, result: Sensitivity) -> None:
    assert result.axis is not None
    panel.set_xscale("log" if result.axis.scale == "log" else "linear")
    panel.set_xlabel(result.axis.label.replace("$", r"\$"))
