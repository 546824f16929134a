"""The grids that results are stored on, fine enough to interpolate to a part in 10^4 or better."""

import math

import numpy as np

from emuherd.arrays import Array
from emuherd.observables import Axis

_FEWEST = 6


def wavenumbers(low: float, high: float) -> Axis:
    """Steps of 10% in k, narrowing to 0.004/Mpc where the baryon wiggles are."""
    k = np.geomspace(low, high, 4000)
    density = 10 + 230 * k / (1 + (k / 0.5) ** 6)
    count = np.append(0, np.cumsum((density[1:] + density[:-1]) / 2 * np.diff(np.log(k))))
    nodes = np.exp(np.interp(_even(0, count[-1], step=1), count, np.log(k)))
    return Axis(name="k", unit="1/Mpc", scale="log", nodes=_rounded(nodes, low, high))


def redshifts(low: float, high: float, step: float = 0.075, fewest: int = _FEWEST) -> Axis:
    nodes = np.expm1(_even(np.log1p(low), np.log1p(high), step, fewest))
    return Axis(name="z", unit="", scale="log1p", nodes=_rounded(nodes, low, high))


def masses(low: float, high: float) -> Axis:
    nodes = np.exp(_even(np.log(low), np.log(high), step=0.2))
    return Axis(name="mass", unit="Msun", scale="log", nodes=_rounded(nodes, low, high))


def every_multipole(highest: int) -> Axis:
    return Axis(name="ell", unit="", scale="linear", nodes=tuple(range(2, highest + 1)))


def multipoles(highest: int) -> Axis:
    """Every one through the reionisation bump, thinning to 40 for each acoustic peak."""
    nodes = (*range(2, 40), *range(40, 100, 2), *range(100, 200, 4), *range(200, highest - 3, 8))
    return Axis(name="ell", unit="", scale="linear", nodes=(*nodes, highest))


def _even(start: float, stop: float, step: float, fewest: int = _FEWEST) -> Array:
    return np.linspace(start, stop, max(fewest, math.ceil((stop - start) / step) + 1))


def _rounded(nodes: Array, low: float, high: float) -> tuple[float, ...]:
    """Short decimals are the same on every machine, and print cleanly."""
    return (low, *(float(f"{node:.6g}") for node in nodes[1:-1]), high)
