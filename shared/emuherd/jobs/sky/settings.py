"""What is asked of a sky: its pixels, its sources and their noise."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from emuherd.arrays import Array
from emuherd.jobs.simulations.particles import HIGHEST_Z
from emuherd.schema import Record

MAX_BINS = 10
#: Nearer sources are lensed by so small a volume that no box of it is a fair sample.
LOWEST_Z = 0.1
#: The light cone may end before this share of a bin's sources. They are lensed by all that it has.
_BEYOND_THE_CONE = 0.002
#: A measured n(z) may dip below 0, by up to this share of its sources.
_NEGATIVE = 0.02
_PLANES = 1000


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


_Numbers = Annotated[tuple[float, ...], Field(max_length=2000)]
_Densities = tuple[Annotated[float, Field(ge=1e-3, le=1e3)], ...]


class SkySettings(Record):
    """The settings of a sky.

    Attributes
    ----------
    sources, n_of_z
        The redshift of each bin's sources. With `n_of_z`, which has a row for each bin, they are
        the redshifts at which those rows are given.
    shape_noise, source_density
        The rms of one component of a source's ellipticity, and the sources in a square arcminute.
    ell_max
        The multipole up to which the boxes are to resolve the convergence.
    """

    nside: Annotated[int, Field(ge=16, le=4096)] = 256
    sources: Annotated[_Numbers, BeforeValidator(_listed)] = (1.0,)
    n_of_z: Annotated[tuple[_Numbers, ...], Field(max_length=MAX_BINS)] = ()
    shape_noise: Annotated[float, Field(ge=0, le=1)] = 0.0
    source_density: Annotated[_Densities, BeforeValidator(_listed)] = ()
    ell_max: Annotated[int, Field(ge=24)] | None = None

    @model_validator(mode="after")
    def _check_sky(self) -> Self:
        if self.nside & (self.nside - 1):
            raise ValueError("nside must be a power of 2, such as 256")
        if self.highest_multipole > 2 * self.nside:
            raise ValueError(f"ell_max may be twice nside at most, which is {2 * self.nside}")
        if self.n_of_z:
            self._check_distributions()
        elif not 1 <= len(self.sources) <= MAX_BINS:
            raise ValueError(f"give from 1 to {MAX_BINS} source redshifts")
        if self.mean_redshifts.min() < LOWEST_Z or self.depth > HIGHEST_Z:
            raise ValueError(f"each bin's sources must lie from z = {LOWEST_Z} to {HIGHEST_Z}")
        if bool(self.shape_noise) != bool(self.source_density):
            raise ValueError("shape noise needs both shape_noise and source_density")
        if len(self.source_density) not in (0, 1, self.bins):
            raise ValueError(f"give one source_density, or one for each of the {self.bins} bins")
        return self

    def _check_distributions(self) -> None:
        if {len(row) for row in self.n_of_z} != {len(self.sources)} or len(self.sources) < 2:
            raise ValueError("each bin's n(z) needs a value at each of two or more redshifts")
        if (np.diff(self.sources) <= 0).any() or self.sources[0] < 0 or self.sources[-1] > 20:
            raise ValueError("the redshifts of n(z) must rise, within 0 and 20")
        if not all(map(any, self.n_of_z)):
            raise ValueError("a bin's n(z) is 0 everywhere; leave it out")
        for number, row in enumerate(self.n_of_z, 1):
            scaled = np.divide(row, np.abs(row).max())
            if -np.trapezoid(scaled.clip(max=0), self.sources) > _NEGATIVE * np.trapezoid(
                scaled, self.sources
            ):
                raise ValueError(f"over {_NEGATIVE:.0%} of bin {number}'s n(z) is negative")

    @property
    def bins(self) -> int:
        return len(self.n_of_z or self.sources)

    def suffix(self, *indices: int) -> str:
        """Return what names these bins, such as "_1_2". A lone bin needs no name."""
        return "".join(f"_{index + 1}" for index in indices if self.bins > 1)

    def density_of(self, index: int) -> float:
        """Return the `source_density` of one bin."""
        return self.source_density[index % len(self.source_density)]

    @property
    def highest_multipole(self) -> int:
        """`ell_max`, or by default 410 for an nside of 256, and 1024 for 1024."""
        return self.ell_max or round(min(1.6 * self.nside, 1024 * (self.nside / 1024) ** 0.66))

    @property
    def planes(self) -> tuple[Array, Array]:
        """The redshifts of planes of sources, and each bin's share in them as (bins, planes)."""
        if not self.n_of_z:
            return np.array(self.sources), np.eye(self.bins)
        edges = np.union1d(self.sources, np.linspace(self.sources[0], self.sources[-1], _PLANES))
        z = (edges[1:] + edges[:-1]) / 2
        rows = [np.interp(z, self.sources, np.divide(row, max(row))) for row in self.n_of_z]
        counts = np.diff(edges) * rows
        return z, counts / counts.sum(axis=1, keepdims=True)

    @property
    def mean_redshifts(self) -> Array:
        z, shares = self.planes
        return shares @ z

    @property
    def depth(self) -> float:
        """The redshift at which the light cone ends."""
        z, shares = self.planes
        order = np.argsort(z)
        reached = shares[:, order].cumsum(axis=1).min(axis=0) >= 1 - _BEYOND_THE_CONE
        return float(z[order][reached.argmax()])
