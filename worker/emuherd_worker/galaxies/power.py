"""Power spectra and their multipoles, from a non-uniform FFT that leaves no window or alias."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from ducc0 import nufft
from scipy.special import spherical_jn

from emuherd.arrays import Array
from emuherd_worker.galaxies.correlation import Tracers

#: The rows of every array here.
STATISTICS = ("galaxy_pk", "pk0", "pk2")
#: The transform's rms error, as a fraction of a mode's size.
_ACCURACY = 1e-3
#: Listed pairs are gathered in these bins of separation, in Mpc.
_SEPARATIONS = np.geomspace(1e-3, 1e3, 1400)


class Shells:
    """The modes of a periodic box in bins of k, in 1/Mpc. Empty bins are left out.

    Attributes
    ----------
    k, modes
        Each bin's mean wavenumber, and its number of modes, of which k and -k count as one.
    weights
        Of shape (STATISTICS, bins): what a sum is divided by to give the statistic. For the
        quadrupole it is the sum of L2^2, which allows for the few directions at low k.
    """

    def __init__(self, box: float, edges: Array) -> None:
        self._box, self._half = box, int(edges[-1] * box / (2 * np.pi)) + 1
        n = np.arange(-self._half, self._half)
        x, y, z = n[:, None, None], n[:, None], n
        k = 2 * np.pi / box * np.sqrt(x * x + y * y + z * z)
        upper = (x > 0) | (x == 0) & ((y > 0) | (y == 0) & (z > 0))
        places = np.flatnonzero(upper & (k >= edges[0]) & (k < edges[-1]))
        self._places = places[np.argsort(k.flat[places], kind="stable")]
        k = k.flat[self._places]
        self._starts = np.unique(k.searchsorted(edges))
        self._l2 = 1.5 * (2 * np.pi / box * n[self._places % len(n)] / k) ** 2 - 0.5
        self.modes = np.diff(self._starts)
        self.k = np.add.reduceat(k, self._starts[:-1]) / self.modes
        squares = np.add.reduceat(self._l2**2, self._starts[:-1])
        self.weights = np.array([self.modes, self.modes, squares])

    def sums(self, sets: Sequence[Tracers]) -> Array:
        """Sum cos(k . separation) over ordered pairs and modes, as (sets, sets, STATISTICS, bins).

        No point pairs with itself, so there is no shot noise. The multipoles are means over the
        box's three axes as lines of sight.
        """
        sums = np.zeros((len(sets), len(sets), len(STATISTICS), len(self.k)))
        sums[:, :, 0] = self._products(sets, 2, moved=False)[:, :, 0]
        for axis in range(3):
            sums[:, :, 1:] += self._products(sets, axis, moved=True) / 3
        own = np.diag([len(each.position) for each in sets])
        sums[:, :, :2] -= own[..., None, None] * self.modes
        return sums

    def _products(self, sets: Sequence[Tracers], axis: int, *, moved: bool) -> Array:
        fields = np.array([self._transform(each.seen_along(axis, moved=moved)) for each in sets])
        products = np.empty((len(sets), len(sets), 2, len(self.k)))
        for shell, (start, stop) in enumerate(pairwise(self._starts)):
            parts = fields[:, start:stop].view(np.float32).astype(float)
            products[:, :, 0, shell] = parts @ parts.T
            products[:, :, 1, shell] = parts * self._l2[start:stop].repeat(2) @ parts.T
        return products

    def _transform(self, position: Array) -> Array:
        grid = np.empty((2 * self._half,) * 3, np.complex64)
        nufft.nu2u(
            points=np.ones(len(position), np.complex64),
            coord=position,
            forward=True,
            epsilon=_ACCURACY,
            out=grid,
            periodicity=self._box,
        )
        return grid.reshape(-1)[self._places]


class ListedPairs:
    """What pairs with listed differences add to the STATISTICS at these k, in all directions."""

    def __init__(self, k: Array) -> None:
        x = np.outer(np.append(0, np.sqrt(_SEPARATIONS[1:] * _SEPARATIONS[:-1])), k)
        self._j0, self._j2 = spherical_jn(0, x), spherical_jn(2, x)

    def __call__(self, pairs: Tracers) -> Array:
        """Sum the multipoles of cos(k . separation) over the pairs, as (STATISTICS, k)."""
        sums = np.zeros((len(STATISTICS), self._j0.shape[1]))
        sums[0] = self._binned(np.linalg.norm(pairs.position, axis=1)) @ self._j0
        for axis in range(3):
            seen = pairs.seen_along(axis, moved=True)
            s = np.linalg.norm(seen, axis=1)
            sums[1] += self._binned(s) @ self._j0 / 3
            sums[2] -= 5 * self._binned(s, 1.5 * (seen[:, 2] / s) ** 2 - 0.5) @ self._j2 / 3
        return sums

    def _binned(self, separations: Array, weights: Array | None = None) -> Array:
        steps = np.log(separations / _SEPARATIONS[0]) / np.log(_SEPARATIONS[1] / _SEPARATIONS[0])
        return np.bincount((steps + 1).clip(0).astype(int), weights, len(_SEPARATIONS))
