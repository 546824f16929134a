"""HEALPix pixels and spherical harmonics, from ducc0. Coefficients are laid out as healpy's."""

import math
from functools import cache, cached_property
from typing import Any, Self

import ducc0
import numpy as np
from scipy.special import j0

from emuherd.arrays import Array


class Sphere:
    """The sky at one `nside`, with multipoles up to `lmax`, or by default to 3 nside - 1."""

    def __init__(self, nside: int, lmax: int | None = None, threads: int = 1) -> None:
        self.nside, self.lmax = nside, lmax or 3 * nside - 1
        self.pixels, self.pixel_area = 12 * nside**2, np.pi / (3 * nside**2)
        self.base = ducc0.healpix.Healpix_Base(nside, "RING")
        self._grid: dict[str, Any] = self.base.sht_info() | {"lmax": self.lmax, "nthreads": threads}

    @classmethod
    def of(cls, sky_map: Array, lmax: int | None = None, threads: int = 1) -> Self:
        """Return the sphere that a map covers."""
        return cls(math.isqrt(sky_map.shape[-1] // 12), lmax, threads)

    @cached_property
    def ell(self) -> Array:
        """The multipole of each coefficient."""
        return np.concatenate([np.arange(m, self.lmax + 1) for m in range(self.lmax + 1)])

    def analyse(self, maps: Array, spin: int = 0, iterations: int = 3) -> Array:
        """Return a map's coefficients, or with a spin those of the E and B modes of two maps."""
        options = {"map": np.atleast_2d(maps).astype(float), "spin": spin, **self._grid}
        if iterations:
            alm = ducc0.sht.pseudo_analysis(**options, maxiter=iterations, epsilon=1e-7)[0]
        else:
            alm = self.pixel_area * ducc0.sht.adjoint_synthesis(**options)
        return alm if spin else alm[0]

    def synthesise(self, alm: Array, spin: int = 0) -> Array:
        """Return the map of these coefficients, or with a spin the two maps of E and B modes."""
        maps = ducc0.sht.synthesis(alm=np.atleast_2d(alm), spin=spin, **self._grid)
        return maps if spin else maps[0]

    def spectrum(self, alm: Array, other: Array) -> Array:
        """Return the cross spectrum C_ell of two maps' coefficients, from ell = 0."""
        products = (alm * other.conj()).real
        products[self.lmax + 1 :] *= 2  # Each m above 0 also stands for -m.
        return np.bincount(self.ell, products) / (2 * np.arange(self.lmax + 1) + 1)

    def coarser(self, sky_map: Array, nside: int) -> Array:
        """Return a map's means over the pixels of a lower `nside`."""
        nested, coarse = sky_map[self.base.nest2ring(np.arange(self.pixels))], Sphere(nside)
        means = nested.reshape(coarse.pixels, -1).mean(axis=1, dtype=float)
        return means[coarse.base.ring2nest(np.arange(coarse.pixels))]

    def pixel_window(self, ell: Array) -> Array:
        """Return the factor by which averaging over pixels lowers C_ell."""
        return j0(np.multiply.outer((ell + 0.5) / self.nside, _separations())).mean(axis=-1)


@cache
def _separations() -> Array:
    """Quantiles of the angle between two places in one pixel, times nside."""
    nside, finer = 64, 2**10
    generator = np.random.default_rng(0)
    first = finer**2 * generator.integers(12 * nside**2, size=100_000)
    fine = ducc0.healpix.Healpix_Base(nside * finer, "NEST")
    one, other = fine.pix2vec(first + generator.integers(finer**2, size=(2, len(first))))
    return np.quantile(nside * np.linalg.norm(one - other, axis=1), (np.arange(400) + 0.5) / 400)
