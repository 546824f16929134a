"""Weak lensing in Born's approximation: the convergence from shells, and the shear from that."""

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.jobs.sky.settings import SkySettings
from emuherd.physics.background import comoving_distance, omega_cb, redshift_at
from emuherd.physics.constants import HUBBLE_DISTANCE
from emuherd.sky.healpix import Sphere
from emuherd_worker.lightcone.linear_spectra import LinearSpectra
from emuherd_worker.lightcone.seeds import Stream
from emuherd_worker.nbody.initial_conditions.particles import Phases

_ARCMINUTES = 60 * np.degrees(1)


class Lensing:
    """The lensing of a sky's bins of sources, in one universe."""

    def __init__(self, sky: SkySettings, cosmo: Values) -> None:
        self._sky, self._cosmo = sky, cosmo
        z, self._shares = sky.planes
        self._sources = comoving_distance(cosmo, z)

    def kernel(self, distance: Array) -> Array:
        """Return the convergence for each Mpc of unit contrast in cold matter, as (bins, places).

        It is 3/2 Omega H0^2 (1 + z) chi (1 - chi / chi_s), as a mean over the sources behind.
        """
        behind = self._shares @ (1 - distance / self._sources[:, None]).clip(0)
        strength = 1.5 * omega_cb(self._cosmo) / HUBBLE_DISTANCE**2
        return strength * (1 + redshift_at(self._cosmo, distance)) * distance * behind

    def weights(self, near: float, far: float) -> Array:
        """Return each bin's convergence from a shell of unit contrast."""
        return self.kernel(_midpoints(near, far, 16)).mean(axis=1) * (far - near)

    def add_neutrinos(self, kappa: Array, linear: LinearSpectra, threads: int) -> None:
        """Raise maps of the particles' convergence by the neutrinos' own clustering, in place.

        They follow the cold matter on scales above their free streaming, as linear theory says.
        """
        if not self._cosmo["omega_nu"]:
            return
        sphere = Sphere.of(kappa, threads=threads)
        ell, cold, total = np.arange(sphere.lmax + 1) + 0.5, 0.0, 0.0
        distances = _midpoints(0, float(comoving_distance(self._cosmo, self._sky.depth)), 100)
        redshifts = redshift_at(self._cosmo, distances)
        for chi, z, kernel in zip(distances, redshifts, self.kernel(distances).T, strict=True):
            power, ratio = linear.cold_and_ratio(ell / chi, z)
            limber = np.outer((kernel / chi) ** 2, power)
            cold, total = cold + limber, total + limber * ratio
        gains = np.sqrt(np.divide(total, cold)) * self._cosmo["omega_m"] / omega_cb(self._cosmo) - 1
        for own, gain in zip(kappa, gains, strict=True):
            own += sphere.synthesise(sphere.analyse(own, iterations=0) * gain[sphere.ell])


def shear_of(kappa: Array, threads: int) -> Array:
    """Return the two components of the shear of one map of the convergence, as healpy's Q and U."""
    sphere = Sphere.of(kappa, threads=threads)
    e_modes = sphere.analyse(kappa) * _shear_over_convergence(sphere.ell)
    return sphere.synthesise(np.array([e_modes, 0 * e_modes]), spin=2)


def shape_noise(sky: SkySettings, index: int, phases: Phases, threads: int) -> tuple[Array, Array]:
    """Draw one bin's noise in the shear, and return what it adds to the convergence, and itself.

    The convergence gets its E modes, as in a Kaiser-Squires reconstruction.
    """
    sphere = Sphere(sky.nside, threads=threads)
    std = sky.shape_noise / np.sqrt(sky.density_of(index) * sphere.pixel_area * _ARCMINUTES**2)
    generator = Stream.SHAPE_NOISE.generator(phases.seed, 2 * index + phases.flipped)
    noise = generator.normal(0, std, (2, sphere.pixels))
    e_modes, factor = sphere.analyse(noise, 2, iterations=0)[0], _shear_over_convergence(sphere.ell)
    return sphere.synthesise(e_modes / np.where(factor, factor, 1)), noise


def _shear_over_convergence(ell: Array) -> Array:
    return np.sqrt(((ell + 2.0) * (ell - 1)).clip(0) / (ell * (ell + 1.0)).clip(1))


def _midpoints(near: float, far: float, count: int) -> Array:
    return near + (far - near) * (np.arange(count) + 0.5) / count
