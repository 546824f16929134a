"""A nonlinear spectrum in closed form: Halofit on a smooth linear one, with blurred wiggles.

Halofit's constants are those of Takahashi et al. (2012), appendix A. It is applied to cold matter
and baryons, and neutrinos are added in linear theory, as they are to the simulations.
"""

import numpy as np
from numpy.polynomial.polynomial import polyval

from emuherd.arrays import Array, Values
from emuherd.baselines.baseline import Guess
from emuherd.baselines.matter.background import Densities, Epochs, with_neutrinos
from emuherd.baselines.matter.spectrum import SpectrumModel

#: For integrals over the spectrum, in 1/Mpc: far enough for the nonlinear scale at z = 4.
_K = np.geomspace(1e-3, 1e3, 48)
_STEP = np.log(_K[1] / _K[0])
#: Added to Delta^2 there, so that even a faint spectrum has a nonlinear scale.
_FLOOR = (_K[:, None] / 100) ** 2
_NEWTON_STEPS = 5


def nonlinear_power(k: Array, z: Array, *, total: bool) -> Guess:
    """The nonlinear spectrum of all matter if `total`, and else of cold matter and baryons."""
    all_k = np.concatenate([k, _K])
    model, epochs = SpectrumModel(all_k, z), Epochs(1 / (1 + z))
    k_cubed = all_k[:, None] ** 3 / (2 * np.pi**2)
    wanted, summed = slice(len(k)), slice(len(k), None)

    def baseline(point: Values) -> tuple[Array, Array]:
        spectrum = model(point)
        linear = np.exp(model.log_power(spectrum, total=False))
        smooth = linear * k_cubed * np.exp(-spectrum.wiggle)[:, None]
        density = Densities(point, epochs)
        w = point["w0"] + point["wa"] * (1 - epochs.a)
        dark = density.dark_energy / density.total
        squared = halofit(k, smooth[wanted], smooth[summed] + _FLOOR, 1 - dark, dark * (1 + w))
        damping_scale = _STEP / 3 * (_K**-2 @ smooth[summed])
        wiggle = spectrum.wiggle[wanted, None] * np.exp(-np.outer(k * k, damping_scale))
        power = squared / k_cubed[wanted] * np.exp(wiggle)
        if total:
            all_matter = np.exp(model.log_power(spectrum, total=True)[wanted])
            power = with_neutrinos(point, power, linear[wanted], all_matter)
        return np.log(power), spectrum.features

    return baseline


def halofit(k: Array, linear: Array, summed: Array, matter: Array, omega_de_1pw: Array) -> Array:
    """Delta^2 of shape (k, z), from its linear values at `k` and at `_K`.

    `matter` is Omega_m at each z, and `omega_de_1pw` is Omega_de (1 + w).
    """
    log_radius = np.zeros(summed.shape[1])
    # To where the variance in a Gaussian window is 1, in bounded steps.
    for _ in range(_NEWTON_STEPS):
        squared = np.outer(_K * _K, np.exp(2 * log_radius))
        terms = _STEP * summed * np.exp(-squared)
        variance, first, second = ((terms * squared**power).sum(axis=0) for power in range(3))
        slope = 2 * first / variance
        log_radius = log_radius + 3 * np.tanh(np.log(variance) / slope / 3)
    n, c = slope - 3, slope**2 + 4 * (first - second) / variance

    a = 10 ** (
        polyval(n, [1.5222, 2.8553, 2.3706, 0.9903, 0.2250]) - 0.6038 * c + 0.1749 * omega_de_1pw
    )
    b = 10 ** (polyval(n, [-0.5642, 0.5864, 0.5716]) - 1.5474 * c + 0.2279 * omega_de_1pw)
    cutoff = 10 ** (polyval(n, [0.3698, 2.0404, 0.8161]) + 0.5869 * c)
    gamma = 0.1971 - 0.0843 * n + 0.8460 * c
    alpha = polyval(n, [6.0835, 1.3373, -0.1959]) - 5.5274 * c
    beta = polyval(n, [2.0379, -0.7354, 0.3157, 1.2490, 0.3980]) - 0.1682 * c
    nu = 10 ** (5.2105 + 3.6902 * n)

    y = np.outer(k, np.exp(log_radius))
    two_halo = linear * (1 + linear) ** beta / (1 + alpha * np.sign(alpha.real) * linear)
    one_halo = a * y ** (3 * matter**-0.0307) / (1 + nu / (y * y))
    one_halo /= 1 + b * y ** (matter**-0.0585) + (cutoff * matter**0.0743 * y) ** (3 - gamma)
    return two_halo * np.exp(-y / 4 - y * y / 8) + one_halo
