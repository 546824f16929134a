"""How many galaxies a halo holds: the halo occupation distribution of Zheng et al. (2007)."""

import numpy as np
from pydantic import Field
from scipy.special import erfc

from emuherd.arrays import Array
from emuherd.schema import Record


class Hod(Record):
    """Its parameters. The logarithms are to base 10, of M200m in solar masses."""

    log_mmin: float = Field(ge=9, le=16)
    sigma_logm: float = Field(gt=0, le=3)
    log_m1: float = Field(ge=9, le=18)
    alpha: float = Field(gt=0, le=3)
    kappa: float = Field(ge=0, le=1000)

    def centrals(self, mass: Array) -> Array:
        """The probability that a halo has a central galaxy."""
        return erfc((self.log_mmin - np.log10(mass)) / self.sigma_logm) / 2

    def satellites(self, mass: Array) -> Array:
        """The mean number of satellites in a halo that has a central. Others have none."""
        return ((mass - self.kappa * 10**self.log_mmin).clip(0) / 10**self.log_m1) ** self.alpha
