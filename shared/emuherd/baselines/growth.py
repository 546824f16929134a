"""Scale-dependent growth of cold matter and baryons, from one small linear solve.

With f = dlnD/dlna, growth obeys  f' + f (f + b) = 3/2 (Omega_cb + S),  b = 2 + dlnH/dlna,
where S(k, a) is the pull of neutrinos and dark energy on the scales where they cluster. One Newton
step from a closed-form guess solves that for every k at once, by Chebyshev collocation in a^(1/4).
The forms of S follow the physics; their constants were fitted (see docs/method.md).
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from emuherd.arrays import Array, Values
from emuherd.cosmology import HUBBLE_DISTANCE, MASSLESS_NEUTRINOS, PHOTONS, Densities, Epochs

#: In 1/Mpc. Growth varies slowly with scale, so these few are interpolated.
WAVENUMBERS = np.geomspace(2e-4, 15, 24)

_NODES = 24
_FIRST_A = 1e-5


# Outside the horizon, growth feels the neutrinos cool and dark energy cluster. Each such term of S
# is a strength over (constant + x^2) or (constant + x^4), for x = k / aH.
_CONSTANTS = np.array([0.3455, 2.411, 131.6])[:, None, None]
#: Dark energy's two strengths over Omega_de (1 + w), as weights of 1, w, Omega_de and Omega_r.
_DARK_ENERGY = np.array([[1.21, -2.349, 1.293, -0.241], [59.2, 0, -93.9, -107.8]])


@dataclass(frozen=True)
class Growth:
    """Each has the shape (redshifts, WAVENUMBERS)."""

    rate: Array  # f of cold matter and baryons.
    log_cold: Array  # Their ln D, up to a constant.
    log_total: Array  # The same with neutrinos.


class GrowthSolver:
    def __init__(self, z: Array) -> None:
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
        self._coldness = 2.05 / epochs.massless**2
        horizon = np.outer(
            epochs.a, (WAVENUMBERS * HUBBLE_DISTANCE) ** 2
        )  # x^2, times the density.
        self._horizon = np.array([horizon, horizon, horizon**2])
        self._streaming = 0.68 * np.sqrt(horizon)

    def growth(self, point: Values) -> Growth:
        rates, neutrino_contrast = self._solve(point)
        fraction = point["omega_nu"] / point["omega_m"]
        cold = point["omega_m"] - point["omega_nu"]
        start = np.log(1 / cold + 1.5 * _FIRST_A / (PHOTONS + MASSLESS_NEUTRINOS))
        log_cold = self._integral @ rates + start
        weight = (1 - fraction) + fraction * (self._value @ neutrino_contrast)
        return Growth(self._value @ rates, log_cold, log_cold + np.log(weight))

    def _solve(self, point: Values) -> tuple[Array, Array]:
        """f, and the neutrinos' contrast over the cold matter's, at the nodes and WAVENUMBERS."""
        epochs = self._epochs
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
        cooled = (density.neutrinos - pressure) * (1.0 + 0.663 * density.relativistic) * inverse

        cooling = 1.751 * (pressure - epochs.massless) * inverse
        clustering = (
            _DARK_ENERGY @ np.array([self._ones, w, dark, radiation]) * (dark + dark_pressure)
        )
        strengths = np.concatenate([cooling[None], clustering])[..., None]
        x_powers = self._horizon * np.array([inverse, inverse, inverse * inverse])[..., None]
        pull = np.add.reduce(strengths / (_CONSTANTS + x_powers))
        pull += unsolved[:, None] + cooled[:, None] * neutrino_contrast

        operator = self._inner_derivative + self._inner_identity * (guess + damping)[1:]
        pull[0] = 0.0
        pull[1:] = np.linalg.solve(operator, pull[1:])
        return guess[:, None] + 1.5 * pull, neutrino_contrast
