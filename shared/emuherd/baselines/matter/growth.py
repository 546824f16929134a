"""Scale-dependent growth of cold matter and baryons, from one small linear solve.

With f = dlnD/dlna, growth obeys  f' + f (f + b) = 3/2 (Omega_cb + S),  b = 2 + dlnH/dlna,
where S(k, a) is the pull of neutrinos and dark energy on the scales where they cluster. One Newton
step from a closed-form guess solves that for every k at once, by Chebyshev collocation in a^(1/4).
The forms of S follow the physics; scripts/fit_linear_baseline.py fits their constants.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from emuherd.arrays import Array
from emuherd.baselines.constants import HUBBLE_DISTANCE, MASSLESS_NEUTRINOS, PHOTONS
from emuherd.baselines.matter.background import Densities, Epochs
from emuherd.numerics.formulas import over_two_axes, rows, sum_along
from emuherd.numerics.points import Points

#: In 1/Mpc. Growth varies slowly with scale, so these few are interpolated.
WAVENUMBERS = np.geomspace(2e-4, 15, 24)

_NODES = 24
_FIRST_A = 1e-5


@dataclass(frozen=True)
class GrowthConstants:
    """The fitted constants of S. Saved emulators rest on the defaults, so those never change."""

    # The neutrinos' free-streaming scale, how it shrinks as they cool, and their pressure's pull.
    streaming: float = 0.68
    coldness: float = 2.05
    pressure: float = 0.663
    # Outside the horizon, growth feels the neutrinos cool and dark energy cluster. Each such term
    # is a strength over (knee + x^2) or (knee + x^4), for x = k / aH.
    cooling: float = 1.751
    cooling_knee: float = 0.3455
    # Dark energy's strengths over Omega_de (1 + w) are weights of 1, w, Omega_de and Omega_r.
    square: float = 1.21
    square_w: float = -2.349
    square_dark_energy: float = 1.293
    square_radiation: float = -0.241
    square_knee: float = 2.411
    quartic: float = 59.2
    quartic_dark_energy: float = -93.9
    quartic_radiation: float = -107.8
    quartic_knee: float = 131.6


GROWTH = GrowthConstants()


# Chebyshev's nodes in a^(1/4), and the matrix from values there to their series.
_FIRST_ROOT = _FIRST_A**0.25
_COSINES = -np.cos(np.pi * np.arange(_NODES) / (_NODES - 1))
_ROOTS = _FIRST_ROOT + (1 - _FIRST_ROOT) * (_COSINES + 1) / 2
_LOG_A_SLOPE = 2 * (1 - _FIRST_ROOT) / _ROOTS
_SERIES = np.linalg.inv(chebyshev.chebvander(_COSINES, _NODES - 1))
_DERIVATIVE = (
    chebyshev.chebvander(_COSINES, _NODES - 2) @ chebyshev.chebder(_SERIES) / _LOG_A_SLOPE[:, None]
)
_EPOCHS = Epochs(_ROOTS**4)
#: x^2 times the density, for x = k / aH.
_HORIZON = np.outer(_EPOCHS.a, (WAVENUMBERS * HUBBLE_DISTANCE) ** 2)
# The guess is exact at the first node, so that row of the linear system makes the step zero.
_INNER = np.append(0.0, np.ones(_NODES - 1))
_INNER_IDENTITY, _INNER_ROWS = np.diag(_INNER), np.outer(1.5 * _INNER, np.ones(len(WAVENUMBERS)))
_OPERATOR = np.outer(_INNER, _INNER) * _DERIVATIVE + np.diag(1 - _INNER)


class GrowthSolution(NamedTuple):
    """At the solver's nodes and WAVENUMBERS."""

    rate: Array  # f of cold matter and baryons.
    neutrino_contrast: Array  # Over that of cold matter and baryons.


@lru_cache(maxsize=4)
def growth_solver(c: GrowthConstants = GROWTH) -> Callable[[Points], GrowthSolution]:
    """The formula that solves for the growth. Every baseline gets the same, and shares its work."""
    # What no cosmology changes is worked out here, as a prediction's time goes on NumPy calls.
    dark_weights = np.array(
        [
            [c.square_w, c.square_dark_energy, c.square_radiation],
            [0, c.quartic_dark_energy, c.quartic_radiation],
        ]
    )
    dark_offsets = np.array([[c.square], [c.quartic]])
    knees = np.array([c.cooling_knee, c.square_knee, c.quartic_knee])[:, None, None]
    horizon, streaming = np.array([_HORIZON, _HORIZON, _HORIZON**2]), c.streaming * _HORIZON**0.5
    coldness, remaining = c.coldness / _EPOCHS.massless**2, 1 - _EPOCHS.a

    def solve(point: Points) -> GrowthSolution:
        xp, density = point.xp, Densities(point, _EPOCHS)
        inverse = 1.0 / density.total
        cold, dark = density.cold * inverse, density.dark_energy * inverse
        pressure = density.neutrinos * density.relativistic
        radiation = (_EPOCHS.photons + pressure) * inverse
        w = point["w0"] + point["wa"] * remaining
        rest, dark_pressure = 1.0 - radiation, w * dark
        friction = 0.5 * rest - 1.5 * dark_pressure
        guess = 3.0 * rest / (2.0 + rest) * (cold / rest) ** 0.57  # Meszaros times Omega^gamma.
        damping = guess + friction
        unsolved = cold - (guess.dot(_DERIVATIVE.T) + guess * damping) / 1.5

        # Neutrinos cluster above their free-streaming scale (Ali-Haimoud and Bird 2013).
        slowness = (3.0 + point["omega_nu"] ** 2 * coldness) * density.clustering
        neutrino_contrast = 1.0 / (1.0 + streaming * (slowness**-0.5)[..., None]) ** 2
        cooled = (
            (density.neutrinos - pressure) * (1.0 + c.pressure * density.relativistic) * inverse
        )
        cooling = c.cooling * (pressure - _EPOCHS.massless) * inverse
        clustering = dark_weights @ rows(w, dark, radiation) + dark_offsets
        clustering *= (dark + dark_pressure)[..., None, :]
        strengths = xp.concatenate([cooling[..., None, :], clustering], axis=-2)[..., None]
        x_powers = horizon * rows(inverse, inverse, inverse * inverse)[..., None]
        pull = sum_along(strengths / (knees + x_powers), -3)
        pull += unsolved[..., None] + cooled[..., None] * neutrino_contrast

        operator = _OPERATOR + _INNER_IDENTITY * (guess + damping)[..., None, :]
        step = xp.linalg.solve(operator, pull * _INNER_ROWS)
        return GrowthSolution(guess[..., None] + step, neutrino_contrast)

    return solve


class GrowthAtRedshifts:
    """Reads the solution at fixed redshifts. Each result is of shape (redshifts, WAVENUMBERS)."""

    def __init__(self, z: Array, constants: GrowthConstants = GROWTH) -> None:
        self._solver = growth_solver(constants)
        places = 2 * ((1 + z) ** -0.25 - _FIRST_ROOT) / (1 - _FIRST_ROOT) - 1
        integrals = chebyshev.chebvander(places, _NODES) @ chebyshev.chebint(_SERIES, lbnd=-1)
        self._integral = integrals * _LOG_A_SLOPE
        self._value = chebyshev.chebvander(places, _NODES - 1) @ _SERIES

    def rate(self, point: Points) -> Array:
        """f of cold matter and baryons."""
        return self._value @ point.once(self._solver).rate

    def log_growth(self, point: Points, *, total: bool) -> Array:
        """ln D up to a constant, of all matter if `total`, and else of cold matter and baryons."""
        solution, cold = point.once(self._solver), point["omega_m"] - point["omega_nu"]
        start = over_two_axes(1 / cold + 1.5 * _FIRST_A / (PHOTONS + MASSLESS_NEUTRINOS))
        if total:
            fraction = over_two_axes(point["omega_nu"] / point["omega_m"])
            start = start * (1 - fraction) + start * fraction * (
                self._value @ solution.neutrino_contrast
            )
        return self._integral @ solution.rate + point.xp.log(start)
