"""Baselines in the CMB's parameters.

Curvature, dark energy and the amplitude act on a spectrum mostly through a few quantities, such as
the strength of lensing. Given those as inputs, a polynomial of low order does what none could in
the parameters themselves.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.baselines.baseline import Baseline, Guess
from emuherd.baselines.cmb.expansion import HIGHEST_ZREI, STRETCHED_ANGLES, expansion, unit_gauss
from emuherd.baselines.cmb.potential import at_redshifts, potential, shape
from emuherd.baselines.constants import HUBBLE_DISTANCE
from emuherd.interpolation import Interpolator
from emuherd.numerics.formulas import join, split, take
from emuherd.numerics.points import Points

_PIVOT_ELL = 700  # Where k = 0.05/Mpc falls.
_LENSING_ELLS = np.array([60.0, 1000.0])  # Lenses that smooth the peaks, and that add power.
_DECAY, _EARLY = 3, 4  # The places of the potential's decay and early dark energy among the inputs.
_LENSING_NODES = 24  # Its model is smooth, and costly at every multipole.


def acoustic_stretch(points: Points) -> Any:
    """The factor on ell that lines peaks up: 1 to 1.06 over Pico's range."""
    if "theta_MC_100" in points:
        return points["theta_MC_100"] / 1.02
    return expansion(points).theta / (STRETCHED_ANGLES[0] if "H0" in points else 1.02)


def scalars(ell: Array) -> Guess:
    """The envelope of a scalar spectrum: As exp(-2 tau), with the tilt."""
    scale = np.log(ell / _PIVOT_ELL)
    return lambda points: (
        _log_amplitude(points) + (points["ns"] - 1) * scale,
        points.once(_spectrum_features),
    )


def tensors(ell: Array) -> Guess:
    """The envelope of a tensor spectrum: As exp(-2 tau)."""
    return lambda points: (_log_amplitude(points), points.once(_features))


def lensing(ell: Array) -> Guess:
    """The lensing potential's spectrum."""
    nodes = np.geomspace(ell[0], ell[-1], _LENSING_NODES)
    to_ell = Interpolator(np.log(nodes)).matrix(np.log(ell)).T
    return lambda points: (
        potential(points).lensing(nodes) @ to_ell,
        join(points.once(_features), *points.once(lensing_features)),
    )


def lensed_b_modes(ell: Array) -> Guess:
    """The E modes' amplitude times the lensing potential's spectrum.

    B modes at low ell come from lenses as small as the E modes, near ell = 500.
    """
    lensing_guess = lensing(np.hypot(ell, 500))

    def guess(points: Points) -> tuple[Array, Array]:
        model, features = lensing_guess(points)
        return model + _log_amplitude(points), features

    return guess


def with_inputs(baseline: Baseline, change: Callable[[Points, Array], Array]) -> Baseline:
    """The same baseline, with what `change` makes of the points and their extra inputs."""

    def on_grid(*axes: Array) -> Guess:
        plain = baseline.on_grid(*axes)

        def guess(points: Points) -> tuple[Any, Array]:
            model, features = plain(points)
            return model, change(points, features)

        return guess

    return replace(baseline, on_grid=on_grid)


def without_early_dark_energy(points: Points, features: Array) -> Array:
    """The extra inputs without that one, which knows nothing of wa and explodes with w."""
    return take(features, np.delete(np.arange(features.shape[-1]), _EARLY))


def with_short_tails(points: Points, features: Array) -> Array:
    """The extra inputs, with the long tails of early dark energy and the decay drawn in.

    Where w is near -0.3, a few models would lie far from all others, and a polynomial swings there.
    """
    xp, inputs = points.xp, split(features)
    early = 100 * inputs[_EARLY]
    inputs[_EARLY] = xp.log(early + xp.sqrt(1 + early * early))
    inputs[_DECAY] = xp.exp(inputs[_DECAY])
    return join(*inputs)


def transfer(k: Array) -> Guess:
    """The matter transfer function, without its wiggles."""
    return _with_features(lambda points: _log_transfer(points, k))


def matter_power(k: Array, z: Array) -> Guess:
    """The linear matter spectrum, without its wiggles."""
    to_z = 2 * at_redshifts(z).T

    def model(points: Points) -> Array:
        today = _log_as(points) + points["ns"] * np.log(k / 0.05) + 2 * _log_transfer(points, k)
        return today[..., None] + (potential(points).log_growth @ to_z)[..., None, :]

    return _with_features(model)


def sigma8() -> Guess:
    """sigma8, up to a constant factor."""
    return _with_features(_log_sigma8)


def fsigma8(z: Array) -> Guess:
    """The growth rate times sigma8, up to a constant factor."""
    to_z = at_redshifts(z).T
    return _with_features(
        lambda points: _log_sigma8(points) + potential(points).log_velocity @ to_z
    )


def reionisation() -> Guess:
    """The redshift of reionisation."""

    def guess(points: Points) -> tuple[Any, Array]:
        redshift = reionisation_redshift(points)
        return redshift, join(points.once(_features), points.xp.log1p(redshift))

    return guess


def reionisation_redshift(points: Points) -> Any:
    """The redshift of a sudden reionisation in a matter-dominated universe."""
    share = optical_depth(points) / expansion(points).tau_max
    return (1 + share * ((1 + HIGHEST_ZREI) ** 1.5 - 1)) ** (2 / 3) - 1


def inputs_alone(*axes: Array) -> Guess:
    """No model, but only the extra inputs."""
    return _with_features(lambda _: 0.0)


def likelihood() -> Guess:
    """No model, but a spectrum's inputs and amplitude, in which ln L's ridges are straighter."""
    return lambda points: (0.0, join(points.once(_spectrum_features), _log_amplitude(points)))


def hubble(z: Array) -> Guess:
    """The expansion rate."""
    a = 1 / (1 + z)
    return _with_features(
        lambda points: points.xp.log(1e4 / a**4 * expansion(points).density(a)) / 2
    )


def distance(z: Array, power: int) -> Guess:
    """The radial distance if `power` is 0, and else the transverse one times (1 + z)^power."""
    nodes, weights = unit_gauss(12)
    span = np.log1p(z)[:, None]
    a = np.exp(-span * nodes)
    steps = HUBBLE_DISTANCE * span * weights * a

    def model(points: Points) -> Array:
        density = expansion(points).density(a.ravel())
        radial = (steps / points.xp.sqrt(density).reshape(*density.shape[:-1], *a.shape)).sum(
            axis=-1
        )
        return expansion(points).transverse(radial) * (1 + z) ** power if power else radial

    return _with_features(model)


def today(name: str) -> Guess:
    """H0, Omega_m or Omega_de."""

    def model(points: Points) -> Any:
        universe = expansion(points)
        if name == "omega_de":
            return universe.dark_energy / universe.h**2
        return points.xp.log(100 * universe.h if name == "H0" else universe.matter / universe.h**2)

    return _with_features(model)


def _with_features(model: Callable[[Points], Any]) -> Guess:
    return lambda points: (model(points), points.once(_features))


def _log_amplitude(points: Points) -> Any:
    """ln of As exp(-2 tau), less a constant."""
    return _log_as(points) - 3 - 2 * optical_depth(points)


def _log_as(points: Points) -> Any:
    return points["logA"] if "logA" in points else potential(points).log_amplitude


def optical_depth(points: Points) -> Any:
    """The optical depth, or that of a sudden reionisation where zrei is the parameter."""
    if "tau" in points:
        return points["tau"]
    share = ((1 + points["zrei"]) ** 1.5 - 1) / ((1 + HIGHEST_ZREI) ** 1.5 - 1)
    return share * expansion(points).tau_max


def _log_sigma8(points: Points) -> Any:
    """ln sigma8 up to a constant, from a single wavenumber near the one that counts most."""
    xp, k = points.xp, 0.2 * expansion(points).h
    primordial = _log_as(points) + (points["ns"] - 1) * xp.log(k / 0.05)
    return primordial / 2 + xp.log(k * k) + _log_transfer(points, k)


def _log_transfer(points: Points, k: Array) -> Array:
    universe = expansion(points)
    return points.xp.log(shape(universe, k) / universe.matter) + potential(points).log_decay


def _features(points: Points) -> Array:
    """Extra inputs: ln of the densities, curvature, the potential's decay, early dark energy."""
    log, universe = points.xp.log, expansion(points)
    curvature = universe.omk * (universe.h * universe.chi_star / HUBBLE_DISTANCE) ** 2
    early = universe.dark_energy / universe.matter * 30.0 ** (3 * universe.w)
    decay = potential(points).log_decay
    return join(log(universe.ombh2), log(universe.matter), curvature, decay, early)


def lensing_features(points: Points) -> tuple[Any, Any]:
    """ln of the lensing power at ell = 60, and of that at ell = 1000 over it."""
    large, small = split(potential(points).lensing(_LENSING_ELLS))
    return large, small - large


def _spectrum_features(points: Points) -> Array:
    """The extra inputs with the rms deflection, by which peaks are smoothed, and its slope."""
    power, slope = points.once(lensing_features)
    return join(points.once(_features), 1e3 * points.xp.exp(power / 2), slope)
