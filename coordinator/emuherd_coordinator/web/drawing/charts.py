"""Lay charts out for SVG. Positions are percentages, so text keeps its size on any screen.

Colours are class names for the style sheet, which makes charts follow light and dark.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from emuherd.arrays import Array

_COLOURS = 8
#: Each run of four series has one of these. The style sheet makes those four colours unlike.
_DASHES = ("", " dashed", " dotted")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_HUGE = 1e150  # A forged value may be anything finite, and must still be drawn.


@dataclass(frozen=True)
class Scale:
    """One axis of a chart.

    Attributes
    ----------
    low, high
        Its ends. On a logarithmic axis they are base-10 logarithms, and on a symmetric one
        sign(y) log10(1 + |y| / linear_below).
    linear_below
        If it is set, the axis is symmetric logarithmic, and linear up to about this size.
    """

    label: str
    low: float
    high: float
    log: bool = False
    linear_below: float | None = None

    @classmethod
    def around(
        cls,
        label: str,
        values: ArrayLike,
        *,
        log: bool = False,
        linear_below: float | None = None,
        margin: float = 0.04,
    ) -> "Scale":
        """The scale that holds these values, with a margin."""
        placed = _transform(values, log, linear_below)
        low, high = float(placed.min()), float(placed.max())
        pad = (high - low) * margin if high > low else abs(low) * 0.05 or 1.0
        return cls(with_raised_powers(label), low - pad, high + pad, log, linear_below)

    def percent(self, values: ArrayLike) -> Array:
        """Where these values lie along the axis, in percent."""
        placed = _transform(values, self.log, self.linear_below)
        return np.round(100 * (placed - self.low) / (self.high - self.low), 2)

    def ticks(self) -> list[tuple[float, str]]:
        """The position, in percent, and the label of each tick."""
        if self.linear_below:
            stride = math.ceil((self.high - self.low) / 5)
            decades = range(stride, math.ceil(max(self.high, -self.low)) + 1, stride)
            exponents = [round(math.log10(self.linear_below)) + decade for decade in decades]
            marks = [(0.0, "0"), *((10.0**p, _power_of_ten(p)) for p in exponents)]
            marks += [(-value, f"\N{MINUS SIGN}{text}") for value, text in marks[1:]]
        elif self.log and self.high - self.low >= 2:
            powers = MaxNLocator(6, integer=True, min_n_ticks=1).tick_values(self.low, self.high)
            marks = [(10.0**p, _power_of_ten(int(p))) for p in powers]
        else:
            ends = (10**self.low, 10**self.high) if self.log else (self.low, self.high)
            values = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*ends)
            step = abs(values[1] - values[0])
            marks = [(v, _decimal(v, step)) for v in map(float, values) if v > 0 or not self.log]
        placed = [(float(self.percent(value)), text) for value, text in marks]
        return [(at, text) for at, text in placed if -0.01 <= at <= 100.01]


@dataclass(frozen=True)
class Dot:
    """One marker, with its place in percent and its tooltip."""

    x: float
    y: float
    style: str
    title: str
    link: str | None


@dataclass
class Chart:
    """What the `chart` macro of widgets.html draws.

    Attributes
    ----------
    description
        The text for screen readers.
    """

    description: str
    x: Scale
    y: Scale
    paths: list[tuple[str, str]] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)

    def line(self, x: ArrayLike, y: ArrayLike, style: str, label: str | None = None) -> None:
        """Add a line."""
        self._add(f"line {style}", self._trace(x, y), label)

    def band(
        self, x: ArrayLike, low: ArrayLike, high: ArrayLike, style: str, label: str | None = None
    ) -> None:
        """Add a shaded band between two curves."""
        outline = self._trace(np.append(x, np.flip(x)), np.append(high, np.flip(low)))
        self._add(f"band {style}", f"{outline}Z", label)

    def scatter(
        self,
        x: ArrayLike,
        y: ArrayLike,
        style: str,
        titles: Sequence[str],
        links: Sequence[str | None] | None = None,
    ) -> None:
        """Add a dot for each point, with a tooltip and perhaps a link."""
        places = zip(self.x.percent(x).tolist(), self._down(y).tolist(), strict=True)
        for (left, top), title, link in zip(
            places, titles, links or [None] * len(titles), strict=True
        ):
            self.dots.append(Dot(left, top, style, title, link))

    def _add(self, style: str, path: str, label: str | None) -> None:
        self.paths.append((style, path))
        if label:
            self.legend[label] = style

    def _down(self, y: ArrayLike) -> Array:
        return np.round(100 - self.y.percent(y), 2)

    def _trace(self, x: ArrayLike, y: ArrayLike) -> str:
        places = zip(self.x.percent(x).tolist(), self._down(y).tolist(), strict=True)
        return "M" + "L".join(f"{left},{top}" for left, top in places)


def colour(index: int) -> str:
    """The style sheet's class for the series with this index."""
    return f"c{index % _COLOURS}"


def line_style(index: int) -> str:
    """The classes for one of many lines, which its dashes tell apart as well as its colour."""
    return colour(index) + _DASHES[index // 4 % len(_DASHES)]


def _transform(values: ArrayLike, log: bool, linear_below: float | None) -> Array:
    if log:
        return np.log10(np.clip(values, 1 / _HUGE, _HUGE))
    values = np.clip(values, -_HUGE, _HUGE)
    return np.sign(values) * np.log10(1 + np.abs(values) / linear_below) if linear_below else values


def _power_of_ten(exponent: int) -> str:
    return "10" + str(exponent).translate(_SUPERSCRIPTS)


def _decimal(value: float, step: float) -> str:
    if abs(value) < step / 1000:
        return "0"
    digits = max(0, math.floor(math.log10(abs(value))) - math.floor(math.log10(step * 1.001)))
    if 1e-3 <= abs(value) < 1e5:
        return f"{value:.{max(digits + 1, 6)}g}".replace("-", "\N{MINUS SIGN}")
    return f"{value:.{digits}e}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def with_raised_powers(text: str) -> str:
    """Write a unit such as 'Mpc^3' with a superscript."""
    return re.sub(r"\^(-?\d+)", lambda power: power[1].translate(_SUPERSCRIPTS), text)
