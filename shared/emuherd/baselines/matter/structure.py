"""Baselines for what follows from the linear matter spectrum."""

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.baselines.baseline import Guess
from emuherd.baselines.matter.background import Densities, Epochs, top_hat
from emuherd.baselines.matter.growth import WAVENUMBERS
from emuherd.baselines.matter.mass_functions import despali, log_mass_function, variances, watson
from emuherd.baselines.matter.spectrum import SpectrumModel
from emuherd.interpolation import Interpolator

_NO_AXIS = np.zeros(0)
_HALO_K = np.geomspace(2e-3, 15, 240)
_SIGMA8_K = np.geomspace(3e-3, 2, 60)
_CLUSTERING_SIZE = 0.03
#: How much of sigma8 comes from each of the growth's wavenumbers, roughly.
_SIGMA8_SHARES = np.exp(-((np.log(WAVENUMBERS / 0.1) / 0.6) ** 2) / 2)
_SIGMA8_SHARES /= _SIGMA8_SHARES.sum()


def linear_power(k: Array, z: Array, *, total: bool) -> Guess:
    """The linear spectrum of all matter if `total`, and else of cold matter and baryons."""
    model = SpectrumModel(k, z)

    def baseline(point: Values) -> tuple[Array, Array]:
        spectrum = model(point)
        return model.log_power(spectrum, total=total), spectrum.features

    return baseline


def mass_function(mass: Array, z: Array) -> Guess:
    """Bhattacharya's mass function."""
    cold_power = linear_power(_HALO_K, z, total=False)

    def baseline(point: Values) -> tuple[Array, Array]:
        log_power, features = cold_power(point)
        cold = point["omega_m"] - point["omega_nu"]
        return log_mass_function(mass, z, _HALO_K, np.exp(log_power), cold), features

    return baseline


def simulated_mass_function(mass: Array, z: Array, *, spheres: bool) -> Guess:
    """The mass function of spheres at 200 times the critical density, or else of FoF groups."""
    cold_power, epochs = linear_power(_HALO_K, z, total=False), Epochs(1 / (1 + z))

    def baseline(point: Values) -> tuple[Array, Array]:
        log_power, features = cold_power(point)
        density = Densities(point, epochs)
        cold = density.cold / density.total
        variance, log_scale = variances(mass, _HALO_K, np.exp(log_power), density.cold)
        log_f = despali(variance, cold, 200 / cold) if spheres else watson(variance)
        return log_f + log_scale, features

    return baseline


def fsigma8(z: Array) -> Guess:
    """The growth rate times sigma8, with fixed weights for the scales."""
    model = SpectrumModel(_NO_AXIS, z)

    def baseline(point: Values) -> tuple[Array, Array]:
        spectrum = model(point)
        # CAMB takes the velocities of cold matter and baryons, and sigma8 is that of all matter.
        growth = spectrum.growth.log_cold[:-1] - spectrum.growth.log_total[-1]
        rate = spectrum.growth.rate[:-1] * point["sigma8"]
        return (np.log(rate) + growth) @ _SIGMA8_SHARES, spectrum.features

    return baseline


def integrated_fsigma8(z: Array) -> Guess:
    """fsigma8 as CAMB defines it: the covariance of velocity and density, over sigma8 at z.

    With neutrinos the growth depends on scale, so it matters which scales 8/h Mpc spans.
    """
    model = SpectrumModel(_SIGMA8_K, np.append(z, 0))
    to_k = Interpolator(np.log(WAVENUMBERS)).matrix(np.log(_SIGMA8_K))

    def baseline(point: Values) -> tuple[Array, Array]:
        spectrum = model(point)
        total, cold = (model.log_power(spectrum, total=each) for each in (True, False))
        weights = _SIGMA8_K**3 * top_hat(_SIGMA8_K * 8 / point["h"]) ** 2
        variance = weights @ np.exp(total)
        velocity = weights @ (to_k @ spectrum.growth.rate[:-1].T * np.exp((total + cold) / 2))
        values = point["sigma8"] * velocity / np.sqrt(variance * variance[-1])
        # What the model leaves over follows how much neutrinos add to the growth rate today.
        clustering = np.log(values[-1] / point["sigma8"] / spectrum.growth.rate[-1, -1])
        return np.log(values[:-1]), np.append(spectrum.features, clustering / _CLUSTERING_SIZE)

    return baseline


def primordial_amplitude() -> Guess:
    """The As that gives the point's sigma8."""
    model = SpectrumModel(_NO_AXIS, _NO_AXIS)

    def baseline(point: Values) -> tuple[Array, Array]:
        spectrum = model(point)
        return np.asarray(spectrum.log_amplitude), spectrum.features

    return baseline


def sound_horizon() -> Guess:
    """The sound horizon at the drag epoch."""
    model = SpectrumModel(_NO_AXIS, _NO_AXIS)

    def baseline(point: Values) -> tuple[Array, Array]:
        spectrum = model(point)
        return np.asarray(np.log(spectrum.sound_horizon)), spectrum.features[:2]

    return baseline
