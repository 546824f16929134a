"""Scale-dependent growth of cold matter and baryons, from one small linear solve.

With f = dlnD/dlna, growth obeys  f' + f (f + b) = 3/2 (Omega_cb + S),  b = 2 + dlnH/dlna,
where S(k, a) is the pull of neutrinos and dark energy on the scales where they cluster. One Newton
step from a closed-form guess solves that for every k at once, by Chebyshev collocation in a^(1/4).
The forms of S follow the physics; scripts/fit_linear_baseline.py fits their constants.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from emuherd.arrays import Array, Values
from emuherd.baselines.constants import HUBBLE_DISTANCE, MASSLESS_NEUTRINOS, PHOTONS
from emuherd.baselines.matter.background import Densities, Epochs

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


@dataclass(frozen=True)
class ScaleDependentGrowth:
    """The growth in one universe. Each array has the shape (redshifts, WAVENUMBERS)."""

    rate: Array  # f of cold matter and baryons.
    log_cold: Array  # Their ln D, up to a constant.
    log_total: Array  # The same with neutrinos.


class GrowthSolver:
    """Solves for the growth at fixed redshifts."""

    def __init__(self, z: Array, constants: GrowthConstants = GROWTH) -> None:
        self._constants = c = constants
        self._knees = np.array([c.cooling_knee, c.square_knee, c.quartic_knee])[:, None, None]
        self._dark_energy = np.array(
            [
                [c.square, c.square_w, c.square_dark_energy, c.square_radiation],
                [c.quartic, 0, c.quartic_dark_energy, c.quartic_radiation],
            ]
        )

        first = _FIRST_A**0.25
        nodes = -np.cos(np.pi * np.arange(_NODES) / (_NODES - 1))
        root = first + (1 - first) * (nodes + 1) / 2
        stretch = 2 * (1 - first) / root  # dlna / d(node)
        series = np.linalg.inv(chebyshev.chebvander(nodes, _NODES - 1))
        outputs = 2 * ((1 + z) ** -0.25 - first) / (1 - first) - 1

        slopes = chebyshev.chebvander(nodes, _NODES - 2) @ chebyshev.chebder(series)
        integrals = chebyshev.chebvander(outputs, _NODES) @ chebyshev.chebint(series, lbnd=-1)
        self._derivative = slopes / stretch[:, None]
        self._integral = integrals * stretch
        self._value = chebyshev.chebvander(outputs, _NODES - 1) @ series
        # The guess is exact at the first node, so the step is zero there.
        self._inner_derivative = self._derivative[1:, 1:].copy()
        self._inner_identity = np.eye(_NODES - 1)

        # What no cosmology changes is worked out here, as a prediction's time goes on NumPy calls.
        self._epochs = epochs = Epochs(root**4)
        self._ones, self._remaining = np.ones(_NODES), 1 - epochs.a
        self._coldness = c.coldness / epochs.massless**2
        horizon = np.outer(epochs.a, (WAVENUMBERS * HUBBLE_DISTANCE) ** 2)  # x^2 times the density.
        self._horizon = np.array([horizon, horizon, horizon**2])
        self._streaming = c.streaming * np.sqrt(horizon)

    def growth(self, point: Values) -> ScaleDependentGrowth:
        rates, neutrino_contrast = self._solve(point)
        fraction = point["omega_nu"] / point["omega_m"]
        cold = point["omega_m"] - point["omega_nu"]
        start = np.log(1 / cold + 1.5 * _FIRST_A / (PHOTONS + MASSLESS_NEUTRINOS))
        log_cold = self._integral @ rates + start
        weight = (1 - fraction) + fraction * (self._value @ neutrino_contrast)
        return ScaleDependentGrowth(self._value @ rates, log_cold, log_cold + np.log(weight))

    def _solve(self, point: Values) -> tuple[Array, Array]:
        """f, and the neutrinos' contrast over the cold matter's, at the nodes and WAVENUMBERS."""
        epochs, c = self._epochs, self._constants
        density = Densities(point, epochs)
        inverse = 1.0 / density.total
        cold, dark = density.cold * inverse, density.dark_energy * inverse
        pressure = density.neutrinos * density.relativistic
        radiation = (epochs.photons + pressure) * inverse
        w = point["w0"] + point["wa"] * self._remaining
        rest, dark_pressure = 1.0 - radiation, w * dark
        friction = 0.5 * rest - 1.5 * dark_pressure
        guess = 3.0 * rest / (2.0 + rest) * (cold / rest) ** 0.57  # Meszaros times Omega^gamma.
        damping = guess + friction
        unsolved = cold - (self._derivative @ guess + guess * damping) / 1.5

        # Neutrinos cluster above their free-streaming scale (Ali-Haimoud and Bird 2013).
        slowness = (3.0 + point["omega_nu"] ** 2 * self._coldness) * density.clustering
        neutrino_contrast = 1.0 / np.square(1.0 + self._streaming / np.sqrt(slowness)[:, None])
        cooled = (
            (density.neutrinos - pressure) * (1.0 + c.pressure * density.relativistic) * inverse
        )

        cooling = c.cooling * (pressure - epochs.massless) * inverse
        clustering = (
            self._dark_energy @ np.array([self._ones, w, dark, radiation]) * (dark + dark_pressure)
        )
        strengths = np.concatenate([cooling[None], clustering])[..., None]
        x_powers = self._horizon * np.array([inverse, inverse, inverse * inverse])[..., None]
        pull = np.add.reduce(strengths / (self._knees + x_powers))
        pull += unsolved[:, None] + cooled[:, None] * neutrino_contrast

        operator = self._inner_derivative + self._inner_identity * (guess + damping)[1:]
        pull[0] = 0.0
        pull[1:] = np.linalg.solve(operator, pull[1:])
        return guess[:, None] + 1.5 * pull, neutrino_contrast
