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


@dataclass(frozen=True)
class Growth:
    """Each has the shape (redshifts, WAVENUMBERS)."""

    log_cold: Array  # ln D of cold matter and baryons, up to a constant.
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
        self._derivative = slopes / stretch[:, None]
        # The guess is exact at the first node, so the step is zero there.
        self._inner_derivative = self._derivative[1:, 1:].copy()
        integrals = chebyshev.chebvander(outputs, _NODES) @ chebyshev.chebint(series, lbnd=-1)
        self._integral = integrals * stretch
        self._value = chebyshev.chebvander(outputs, _NODES - 1) @ series
        self._epochs = Epochs(root**4)
        self._remaining = 1 - self._epochs.a
        self._scales = WAVENUMBERS * HUBBLE_DISTANCE

    def rates(self, point: Values) -> tuple[Array, Array]:
        """f, and the neutrinos' contrast over the cold matter's, at the nodes and WAVENUMBERS."""
        epochs = self._epochs
        density = Densities(point, epochs)
        inverse = 1 / density.total
        cold, dark = density.cold * inverse, density.dark_energy * inverse
        pressure = density.neutrinos * density.relativistic
        radiation = (epochs.photons + pressure) * inverse
        w = point["w0"] + point["wa"] * self._remaining
        rest = 1 - radiation
        friction = 0.5 * rest - 1.5 * w * dark
        guess = 3 * rest / (2 + rest) * (cold / rest) ** 0.57  # Meszaros times Omega^gamma.

        # Neutrinos cluster above their free-streaming scale (Ali-Haimoud and Bird 2013).
        inverse_speed = 3 + 2.05 * point["omega_nu"] ** 2 / epochs.massless**2
        streaming = 0.68 * np.sqrt(epochs.a / (density.clustering * inverse_speed))
        neutrino_contrast = 1 / (1 + np.multiply.outer(streaming, self._scales)) ** 2
        cooled = (density.neutrinos - pressure) * (1 + 0.663 * density.relativistic) * inverse
        # Outside the horizon, growth also feels the neutrinos cool and dark energy cluster.
        horizon = np.multiply.outer(epochs.a * inverse, self._scales**2)  # (k / aH)^2
        cooling = 1.751 * (pressure - epochs.massless) * inverse
        enthalpy = dark * (1 + w)
        outside = enthalpy * (1.21 - 2.349 * w + 1.293 * dark - 0.241 * radiation)
        crossing = enthalpy * (59.2 - 107.8 * radiation - 93.9 * dark)
        unsolved = cold - (self._derivative @ guess + guess * (guess + friction)) / 1.5
        pull = (
            unsolved[:, None]
            + cooled[:, None] * neutrino_contrast
            + cooling[:, None] / (0.3455 + horizon)
            + outside[:, None] / (2.411 + horizon)
            + crossing[:, None] / (131.6 + horizon * horizon)
        )

        operator = self._inner_derivative + np.diag((2 * guess + friction)[1:])
        pull[0] = 0
        pull[1:] = np.linalg.solve(operator, pull[1:])
        return guess[:, None] + 1.5 * pull, neutrino_contrast

    def growth(self, point: Values) -> Growth:
        rates, neutrino_contrast = self.rates(point)
        fraction = point["omega_nu"] / point["omega_m"]
        cold = point["omega_m"] - point["omega_nu"]
        start = np.log(1 / cold + 1.5 * _FIRST_A / (PHOTONS + MASSLESS_NEUTRINOS))
        log_cold = self._integral @ rates + start
        weight = (1 - fraction) + fraction * (self._value @ neutrino_contrast)
        return Growth(log_cold, log_cold + np.log(weight))

    def growth_rate(self, point: Values) -> Array:
        """f at the redshifts and WAVENUMBERS."""
        return self._value @ self.rates(point)[0]
