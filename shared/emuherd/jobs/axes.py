"""The grids that results are stored on, fine enough to interpolate to a part in 10^4 or better."""

import math
from collections.abc import Callable

import numpy as np

from emuherd.arrays import Array
from emuherd.observables import Axis

_MIN_NODES = 6


def wavenumbers(low: float, high: float) -> Axis:
    """Return a k axis in steps of 10%, which narrow to 0.004/Mpc across the baryon wiggles."""
    return _wavenumbers(low, high, lambda k: 10 + 230 * k / (1 + (k / 0.5) ** 6))


def coarse_wavenumbers(low: float, high: float) -> Axis:
    """Return a k axis in steps of about 30%, for a function without baryon wiggles."""
    nodes = np.exp(_even_grid(np.log(low), np.log(high), step=0.28))
    return Axis(name="k", unit="1/Mpc", scale="log", nodes=_rounded(nodes, low, high))


def galaxy_wavenumbers(low: float, high: float) -> Axis:
    """Return a k axis in steps of 14%, which narrow to 0.01/Mpc where galaxies keep wiggles."""
    return _wavenumbers(low, high, lambda k: np.maximum(7, 100 * k / (1 + (k / 0.22) ** 8)))


def separations(low: float, high: float) -> Axis:
    """Return an r axis with even steps in ln r, ten to a decade."""
    nodes = np.exp(_even_grid(np.log(low), np.log(high), step=0.231))
    return Axis(name="r", unit="Mpc", scale="log", nodes=_rounded(nodes, low, high))


def redshifts(low: float, high: float, step: float = 0.075, min_nodes: int = _MIN_NODES) -> Axis:
    """Return a z axis with even steps in ln(1 + z)."""
    nodes = np.expm1(_even_grid(np.log1p(low), np.log1p(high), step, min_nodes))
    return Axis(name="z", unit="", scale="log1p", nodes=_rounded(nodes, low, high))


def masses(low: float, high: float) -> Axis:
    """Return a mass axis with even steps in ln M, of at most 0.2."""
    nodes = np.exp(_even_grid(np.log(low), np.log(high), step=0.2))
    return Axis(name="mass", unit="Msun", scale="log", nodes=_rounded(nodes, low, high))


def every_multipole(lmax: int) -> Axis:
    """Return an axis of all multipoles from 2."""
    return Axis(name="ell", unit="", scale="linear", nodes=tuple(range(2, lmax + 1)))


def multipoles(lmax: int) -> Axis:
    """Return every multipole of the reionisation bump, thinning to 40 for each acoustic peak."""
    nodes = (*range(2, 40), *range(40, 100, 2), *range(100, 200, 4), *range(200, lmax - 3, 8))
    return Axis(name="ell", unit="", scale="linear", nodes=(*(n for n in nodes if n < lmax), lmax))


def _wavenumbers(low: float, high: float, nodes_per_e_fold: Callable[[Array], Array]) -> Axis:
    k = np.geomspace(low, high, 4000)
    per_e_fold = nodes_per_e_fold(k)
    steps = np.append(0, np.cumsum((per_e_fold[1:] + per_e_fold[:-1]) / 2 * np.diff(np.log(k))))
    nodes = np.exp(np.interp(_even_grid(0, steps[-1], step=1), steps, np.log(k)))
    return Axis(name="k", unit="1/Mpc", scale="log", nodes=_rounded(nodes, low, high))


def _even_grid(start: float, stop: float, step: float, min_nodes: int = _MIN_NODES) -> Array:
    return np.linspace(start, stop, max(min_nodes, math.ceil((stop - start) / step) + 1))


def _rounded(nodes: Array, low: float, high: float) -> tuple[float, ...]:
    """Round the inner nodes to six digits, so that they print cleanly and machines agree."""
    return (low, *(float(f"{node:.6g}") for node in nodes[1:-1]), high)
