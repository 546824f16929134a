"""Draw an observable's errors: on the hold-out, left out one at a time, and by tier."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emuherd.arrays import Array
from emuherd.errors import counted
from emuherd.fitting.validation import Errors, Validation
from emuherd.observables import MEASURES, Observable
from emuherd.physics.axes import LOW_ELL

_INK, _BAND, _ACCENT = "#1f5fa8", "#c9d3df", "#c2571a"
_MAX_CURVES = 150


def draw_validation(validation: Validation) -> bytes:
    """Draw an observable's three panels of errors, and return them as a PNG file."""
    observable = validation.observable
    figure = Figure(figsize=(12, 3.4), dpi=100)
    # Each panel and its labels keep to a third of the width, as a phone shows them one by one.
    figure.subplots_adjust(left=0.075, right=0.983, bottom=0.15, top=0.9, wspace=0.382)
    left, middle, tiers = figure.subplots(1, 3)
    shown = {"Hold-out": validation.holdout, "Leave-one-out": validation.leave_one_out}
    if validation.near_peak:
        del shown["Leave-one-out" if validation.holdout else "Hold-out"]
        shown["Hold-out near the peak"] = validation.near_peak
    for panel, (title, errors) in zip((left, middle), shown.items(), strict=True):
        _draw_errors(panel, observable, errors, title)
    _draw_tiers(tiers, validation)
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _draw_errors(panel: Axes, observable: Observable, errors: Errors, title: str) -> None:
    panel.set_title(f"{title}: {counted(len(errors), 'model')}", loc="left", fontsize=10)
    if not errors:
        _say_empty(panel)
        return
    panel.set_ylabel(f"error in {observable.name} [{MEASURES[observable.measure]}]")
    if observable.axes and observable.axes[0].name == "ell":
        _draw_against_ell(panel, observable.axes[0].values, 100 * np.abs(errors.errors))
        return
    panel.axhline(0, color="0.4", linewidth=0.6)
    percent, bars = 100 * errors.errors, 200 * errors.stds
    if not observable.axes:
        panel.errorbar(range(1, len(errors) + 1), percent, bars, fmt=".", color=_INK, ecolor=_BAND)
        panel.set_xlabel("model (bars: 2 std)")
        return
    axis, *others = observable.axes
    percent = percent.reshape(len(errors), len(axis.nodes), -1)
    worst = np.take_along_axis(percent, np.abs(percent).argmax(axis=2)[..., None], 2)[..., 0]
    band = np.sqrt((bars.reshape(percent.shape).max(axis=2) ** 2).mean(axis=0))
    shown = np.argsort(-np.abs(worst).max(axis=1))[:_MAX_CURVES]
    panel.fill_between(axis.values, -band, band, color=_BAND, linewidth=0, label="typical 2 std")
    panel.plot(axis.values, worst[shown].T, color=_INK, linewidth=0.6, alpha=0.6)
    name = errors.names[shown[0]].replace("$", r"\$")  # A name is text, not mathematics.
    panel.plot(axis.values, worst[shown[0]], color=_ACCENT, linewidth=1, label=f"worst: {name}")
    panel.set_xscale("log" if axis.scale == "log" else "linear")
    panel.set_xlabel(
        axis.label + "".join(f", at each model's worst {other.name}" for other in others)
    )
    panel.legend(fontsize=8, frameon=False, loc="upper right")


def _draw_against_ell(panel: Axes, ell: Array, sizes: Array) -> None:
    """Draw errors as Pico's figures do, with room for both the low multipoles and the peaks."""
    panel.plot(ell, np.quantile(sizes, 0.99, axis=0), color=_ACCENT, linewidth=0.8, label="99%")
    panel.plot(ell, sizes.mean(axis=0), color=_INK, linewidth=0.8, label="mean")
    panel.axvline(LOW_ELL, color="0.6", linewidth=0.6)
    panel.set_xscale("function", functions=(np.sqrt, np.square))
    panel.set_xticks([2, LOW_ELL, 200, 500, 1000, 2000, 3000])
    panel.set(xlim=(ell[0], ell[-1]), yscale="log", xlabel="ell")
    panel.legend(fontsize=8, frameon=False, loc="upper center")


def _draw_tiers(panel: Axes, validation: Validation) -> None:
    panel.set_title("Hold-out error by tier", loc="left", fontsize=10)
    tiers = validation.summary.by_tier
    if not tiers:
        _say_empty(panel)
        return
    models = [tier.models for tier in tiers]
    panel.plot(models, [tier.max for tier in tiers], "o-", color=_ACCENT, label="largest")
    panel.plot(models, [tier.rms for tier in tiers], "o-", color=_INK, label="rms")
    panel.set_xticks(models)
    panel.set_ylim(bottom=0)
    panel.set_xlabel("training models")
    panel.set_ylabel(f"error [{MEASURES[validation.observable.measure]}]")
    panel.legend(fontsize=8, frameon=False)


def _say_empty(panel: Axes) -> None:
    panel.text(0.5, 0.5, "No hold-out results", ha="center", color="0.4", transform=panel.transAxes)
    panel.set_axis_off()
