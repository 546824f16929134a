"""A nonlinear spectrum in closed form: Halofit on a smooth linear one, with blurred wiggles.

Halofit's constants are those of Takahashi et al. (2012), appendix A. It is applied to cold matter
and baryons, and neutrinos are added in linear theory, as they are to the simulations.
"""

import numpy as np

from emuherd.arrays import Array
from emuherd.baselines.baseline import Guess
from emuherd.baselines.matter.background import Densities, Epochs, with_neutrinos
from emuherd.baselines.matter.spectrum import SpectrumModel
from emuherd.numerics.formulas import namespace, rows, transposed
from emuherd.numerics.points import Points

#: For integrals over the spectrum, in 1/Mpc: far enough for the nonlinear scale at z = 4.
_K = np.geomspace(1e-3, 1e3, 48)
_STEP = np.log(_K[1] / _K[0])
#: Added to Delta^2 there, so that even a faint spectrum has a nonlinear scale.
_FLOOR = (_K / 100) ** 2
_NEWTON_STEPS = 5
#: Halofit's parameters, as weights of 1, n, n^2, n^3, n^4, C, Omega_de (1 + w) and ln Omega_m.
_FITS = np.array(
    [
        [1.5222, 2.8553, 2.3706, 0.9903, 0.2250, -0.6038, 0.1749, 0],  # log10 a
        [-0.5642, 0.5864, 0.5716, 0, 0, -1.5474, 0.2279, 0],  # log10 b
        [0.3698, 2.0404, 0.8161, 0, 0, 0.5869, 0, 0.0743 / np.log(10)],  # log10 (c f3)
        [5.2105, 3.6902, 0, 0, 0, 0, 0, 0],  # log10 nu
        [0.1971, -0.0843, 0, 0, 0, 0.8460, 0, 0],  # gamma
        [6.0835, 1.3373, -0.1959, 0, 0, -5.5274, 0, 0],  # alpha, but for its sign
        [2.0379, -0.7354, 0.3157, 1.2490, 0.3980, -0.1682, 0, 0],  # beta
        [0, 0, 0, 0, 0, 0, 0, -0.0307],  # ln f1
        [0, 0, 0, 0, 0, 0, 0, -0.0585],  # ln f2
    ]
)
_FITS[:4] *= np.log(10)


def nonlinear_power(k: Array, z: Array, *, total: bool) -> Guess:
    """The nonlinear spectrum of all matter if `total`, and else of cold matter and baryons."""
    all_k = np.concatenate([k, _K])
    model, epochs = SpectrumModel(all_k, z), Epochs(1 / (1 + z))
    k_cubed = all_k**3 / (2 * np.pi**2)
    count = len(k)

    def guess(point: Points) -> tuple[Array, Array]:
        # Until the end, k runs along the last axis: a long one is far quicker to loop over.
        xp, spectrum = point.xp, model(point)
        log_linear, wiggle = model.log_power(point, total=False), spectrum.wiggle[..., None, :]
        smooth = xp.exp(log_linear - wiggle) * k_cubed
        density = Densities(point, epochs)
        w = point["w0"] + point["wa"] * (1 - epochs.a)
        dark = density.dark_energy / density.total
        wanted, summed = smooth[..., :count], smooth[..., count:]
        squared = halofit(k, wanted, summed + _FLOOR, 1 - dark, dark * (1 + w))
        damping = _decay(k * k * (summed @ (_STEP / 3 / _K**2))[..., None])
        log_power = xp.log(squared / k_cubed[:count]) + wiggle[..., :count] * damping
        if total:
            log_total = model.log_power(point, total=True)[..., :count]
            log_power = with_neutrinos(point, log_power, log_linear[..., :count], log_total)
        return transposed(log_power), spectrum.features

    return guess


def halofit(k: Array, linear: Array, summed: Array, omega_m: Array, omega_de_1pw: Array) -> Array:
    """Delta^2 of shape (z, k), from its linear values at `k` and at `_K`.

    `omega_m` is Omega_m at each z, and `omega_de_1pw` is Omega_de (1 + w).
    """
    xp, log_radius = namespace(linear), np.zeros(1)
    moments = _STEP * _K[:, None] ** np.array([0, 2, 4])
    # Newton's method finds where the variance in a Gaussian window is 1, in bounded steps.
    for _ in range(_NEWTON_STEPS):
        radius2 = xp.exp(2 * log_radius)
        sums = (summed * _decay(_K * _K * radius2[..., None])) @ moments
        variance, first = sums[..., 0], sums[..., 1] * radius2
        slope = 2 * first / variance
        log_radius = log_radius + 3 * xp.tanh(xp.log(variance) / slope / 3)
    n, c = slope - 3, slope**2 + 4 * (first - sums[..., 2] * radius2**2) / variance
    fits = _FITS @ rows(np.ones(n.shape), n, n * n, n**3, n**4, c, omega_de_1pw, xp.log(omega_m))
    log_a, log_b, log_c, log_nu, gamma, alpha, beta, log_f1, log_f2 = (
        fits[..., row, :, None] for row in range(len(_FITS))
    )
    y, log_y = k * xp.exp(log_radius)[..., None], np.log(k) + log_radius[..., None]
    two_halo = linear * _decay(y * (0.25 + y / 8) - beta * xp.log(1 + linear))
    one_halo = xp.exp(log_a + 3 * xp.exp(log_f1) * log_y) / (1 + xp.exp(log_nu) / (y * y))
    turnover = xp.exp(log_b + xp.exp(log_f2) * log_y) + xp.exp((3 - gamma) * (log_c + log_y))
    return two_halo / (1 + abs(alpha) * linear) + one_halo / (1 + turnover)


def _decay(x: Array) -> Array:
    """exp(-x), held where it has long vanished, as exp is slow to underflow."""
    xp = namespace(x)
    return xp.exp(xp.maximum(-x, -100.0))
