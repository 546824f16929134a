"""The linear spectra that a light cone starts from."""

from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd.interpolation import Interpolator


@dataclass(frozen=True)
class LinearSpectra:
    """The power of cold matter and baryons and that of all matter, as (k, z) in Mpc.

    The second has wavenumbers of its own, which may span less.
    """

    z: Array
    k: Array
    cold: Array
    total_k: Array
    total: Array

    def cold_at(self, z: float) -> Array:
        """Return the first at one redshift."""
        return self._at(self.cold, z)

    def cold_and_ratio(self, k: Array, z: float) -> tuple[Array, Array]:
        """Return the first at these wavenumbers, and the second over it. Both end flat."""
        cold = self.cold_at(z)
        ratio = self._at(self.total, z) / _log_interp(self.total_k, self.k, cold)
        return _log_interp(k, self.k, cold), _log_interp(k, self.total_k, ratio)

    def _at(self, power: Array, z: float) -> Array:
        (weights,) = Interpolator(np.log1p(self.z)).matrix(np.log1p([z]))
        return np.exp(np.log(power) @ weights)


def _log_interp(k: Array, known: Array, values: Array) -> Array:
    return np.exp(np.interp(np.log(k), np.log(known), np.log(values)))
