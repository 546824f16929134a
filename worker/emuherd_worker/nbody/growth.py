"""First- and second-order growth of cold matter and baryons, in the whole background.

Radiation, neutrinos and dark energy drive the expansion and don't cluster (Heitmann et al. 2016,
section 4.1). Back-scaling, 2LPT and the steps all take their time from this one solution.
"""

from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.interpolation import Interpolator
from emuherd.physics.background import omega_cb, total_density

#: Deep in the radiation era, where the growing mode is Meszaros's.
_FIRST_A = 1e-6
_STEPS = 500


@dataclass(frozen=True)
class Growth:
    """A particle is at q + D psi1 + E psi2, where E is near -3/7 D^2. D is 1 today."""

    first: Array  # D
    second: Array  # E
    slope: Array  # dE/dD
    rate: Array  # dlnD/dlna


def growth(cosmo: Values, a: Array) -> Growth:
    """At scale factors up to 1.

    By classical Runge-Kutta, as importing SciPy's solvers would take a twentieth of a run's memory.
    """
    log_a, half = np.linspace(np.log(_FIRST_A), 0, 2 * _STEPS + 1, retstep=True)
    density = total_density(cosmo, np.exp(log_a))
    inertia = np.sqrt(density * np.exp(log_a))  # a^2 H
    pull = 1.5 * omega_cb(cosmo) / density * inertia

    def rates(at: int, state: Array) -> Array:
        """Each order is followed by its momentum, a^2 times its rate of change."""
        first, first_momentum, second, second_momentum = state
        moving, pulled = 1 / inertia[at], pull[at]
        return np.array(
            [
                first_momentum * moving,
                pulled * first,
                second_momentum * moving,
                pulled * (second - first**2),
            ]
        )

    states = [np.array([1 + pull[0] / inertia[0], pull[0], 0, -pull[0]])]
    for at in range(0, 2 * _STEPS, 2):
        k1 = rates(at, states[-1])
        k2 = rates(at + 1, states[-1] + half * k1)
        k3 = rates(at + 1, states[-1] + half * k2)
        k4 = rates(at + 2, states[-1] + 2 * half * k3)
        states.append(states[-1] + half / 3 * (k1 + 2 * k2 + 2 * k3 + k4))
    reading, today = Interpolator(log_a[::2]).matrix(np.log(a)), states[-1][0]
    first, first_momentum, second, second_momentum = (reading @ states).T
    return Growth(
        first / today,
        second / today**2,
        second_momentum / first_momentum / today,
        first_momentum / (reading @ inertia[::2]) / first,
    )
