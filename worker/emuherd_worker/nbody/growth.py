"""First- and second-order growth of cold matter and baryons, in the whole background.

Radiation, neutrinos and dark energy drive the expansion and don't cluster (Heitmann et al. 2016,
section 4.1). Back-scaling, 2LPT and the steps all take their time from this one solution.
"""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp

from emuherd.arrays import Array, Values
from emuherd.cosmology import Densities, Epochs

#: Deep in the radiation era, where the growing mode is Meszaros's.
_FIRST_A = 1e-6


@dataclass(frozen=True)
class Growth:
    """A particle is at q + D psi1 + E psi2, where E is near -3/7 D^2. D is 1 today."""

    first: Array  # D
    second: Array  # E
    slope: Array  # dE/dD
    rate: Array  # dlnD/dlna


def growth(cosmo: Values, a: Array) -> Growth:
    """At rising scale factors, up to 1."""

    def expansion(log_a: float) -> tuple[float, float]:
        """a^2 H, and the share of the density that clusters."""
        density = Densities(cosmo, Epochs(np.exp([log_a])))
        total = density.total[0]
        return np.sqrt(total * np.exp(log_a)), density.cold / total

    def derivatives(log_a: float, state: Array) -> list[float]:
        """Each order is followed by its momentum, a^2 times its rate of change."""
        first, first_momentum, second, second_momentum = state
        inertia, cold = expansion(log_a)
        pull = 1.5 * cold * inertia
        return [
            first_momentum / inertia,
            pull * first,
            second_momentum / inertia,
            pull * (second - first**2),
        ]

    start, log_a = np.log(_FIRST_A), np.log(a)
    inertia, cold = expansion(start)
    initial = [1 + 1.5 * cold, 1.5 * cold * inertia, 0, -1.5 * cold * inertia]
    solution = solve_ivp(
        derivatives, (start, 0), initial, "DOP853", dense_output=True, rtol=1e-8, atol=1e-14
    )
    first, first_momentum, second, second_momentum = solution.sol(log_a)
    today = solution.y[0, -1]
    inertias = np.array([expansion(each)[0] for each in log_a])
    return Growth(
        first / today,
        second / today**2,
        second_momentum / first_momentum / today,
        first_momentum / inertias / first,
    )
