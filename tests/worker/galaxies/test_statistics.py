"""Clustering statistics, against direct sums and Kaiser's linear theory."""

import numpy as np
import pytest
from scipy.special import spherical_jn

from emuherd_worker.galaxies import Galaxies, correlation_functions, power_spectra
from emuherd_worker.galaxies.correlation import SeparationBins, edges_around
from emuherd_worker.galaxies.long_waves import missing_correlations

COSMO = {"omega_m": 0.14, "omega_nu": 0.0, "h": 0.7, "w0": -1.0, "wa": 0.0}
FRAME = {"box": 100.0, "z": 0.0, "cosmo": COSMO}


def test_spectra_are_the_direct_sums_without_shot_noise():
    rng = np.random.default_rng(0)
    position = rng.uniform(0, 100, (100, 3)).repeat(4, axis=0) + rng.normal(0, 1, (400, 3))
    velocity, edges = rng.normal(0, 200, (400, 3)), [0.1, 0.3, 0.6]
    found = power_spectra(Galaxies(position, velocity, **FRAME), edges)
    waves = 2 * np.pi / 100 * (np.indices((21,) * 3).reshape(3, -1).T - 10)
    k = np.linalg.norm(waves, axis=1)

    def power(points, chosen):
        return (abs(np.exp(1j * waves[chosen] @ points.T).sum(1)) ** 2 - 400) * 1e6 / (400 * 399)

    for n, chosen in enumerate([(k >= 0.1) & (k < 0.3), (k >= 0.3) & (k < 0.6)]):
        seen = [power(position + velocity * np.eye(3)[axis] / 70, chosen) for axis in range(3)]
        legendre = 1.5 * (waves[chosen].T / k[chosen]) ** 2 - 0.5
        assert (found["modes"][n], found["k"][n]) == pytest.approx((chosen.sum(), k[chosen].mean()))
        assert found["galaxy_pk"][n] == pytest.approx(power(position, chosen).mean(), rel=1e-3)
        assert found["pk0"][n] == pytest.approx(np.mean(seen), rel=1e-3)
        quadrupole = np.sum(seen * legendre) / np.sum(legendre**2)
        assert found["pk2"][n] == pytest.approx(quadrupole, abs=2e-3 * np.mean(seen))


def test_a_linear_field_has_kaisers_ratios():
    """Waves of one length move a lattice, which has no shot noise below its own wavenumber."""
    rng, f = np.random.default_rng(1), 0.7
    lattice = (np.indices((32,) * 3).reshape(3, -1).T + 0.5) * 100 / 32
    waves = np.indices((11,) * 3).reshape(3, -1).T - 5
    waves = waves[abs(np.linalg.norm(waves, axis=1) - 4.5) < 0.5]
    waves = 2 * np.pi / 100 * waves[waves @ [100, 10, 1] > 0]
    phases = lattice @ waves.T + rng.uniform(0, 2 * np.pi, len(waves))
    moved = 0.002 * np.sin(phases) @ (waves / (waves**2).sum(axis=1, keepdims=True))
    found = power_spectra(Galaxies(lattice + moved, 70 * f * moved, **FRAME), [0.252, 0.314])
    real, monopole = (found[name][0] + 1e6 / 32**3 for name in ("galaxy_pk", "pk0"))
    assert real == pytest.approx(1e6 * 0.001**2, rel=0.02)
    assert monopole / real == pytest.approx(1 + 2 * f / 3 + f * f / 5, rel=0.01)
    assert found["pk2"][0] / real == pytest.approx(4 * f / 3 + 4 * f * f / 7, rel=0.04)


def test_gaussian_clumps_have_their_analytic_correlations():
    """Pairs at random places, 2 Mpc apart along each axis, and stretched to 4 by their motions."""
    rng, count = np.random.default_rng(2), 30_000
    centres, frame = rng.uniform(0, 1000, (count, 3)), FRAME | {"box": 1000.0}
    position = np.vstack([centres, centres + rng.normal(0, 2, (count, 3))])
    velocity = np.vstack([0 * centres, rng.normal(0, 70 * np.sqrt(12), (count, 3))])
    found = correlation_functions(
        Galaxies(position, velocity, **frame), [1.8, 2.2, 3.8, 4.2], pimax=20
    )
    r, density, mu = found["r"][::2], 2 * count / 1e9, (np.arange(500)[:, None] + 0.5) / 500
    across = np.exp(-(r**2) / 8) / (8 * np.pi * density)
    assert found["wp"][::2] == pytest.approx(across, rel=0.04)
    assert found["xi"][::2] == pytest.approx(across / np.sqrt(8 * np.pi), rel=0.04)
    seen = np.exp(-(r**2) * ((1 - mu**2) / 8 + mu**2 / 32)) / ((2 * np.pi) ** 1.5 * 16 * density)
    assert found["xi0"][::2] == pytest.approx(seen.mean(axis=0), rel=0.04)
    quadrupole = (seen * 2.5 * (3 * mu**2 - 1)).mean(axis=0)
    assert (abs(found["xi2"][::2] - quadrupole) < 0.06 * found["xi0"][::2]).all()


def test_bins_lie_around_the_separations_that_are_asked_for():
    r = np.geomspace(0.3, 30, 21)
    assert SeparationBins(edges_around(r), 60).r == pytest.approx(r)


def test_a_boxs_waves_and_the_missing_ones_make_the_whole_correlation():
    def spectrum(k):
        return 4e6 * k * np.exp(-k / 0.02)

    r, k, box, f = np.array([5.0, 30.0]), np.geomspace(1e-4, 0.6, 4000), 300, 0.5
    missing = np.tensordot([1, f, f * f], missing_correlations(r, 60, box, k, spectrum(k)), 1)
    waves = 2 * np.pi / box * (np.indices((41,) * 3).reshape(3, -1).T - 20)
    waves = waves[waves.any(axis=1)]
    length = np.linalg.norm(waves, axis=1)
    mu, power = waves[:, 2] / length, spectrum(length) / box**3
    seen = power * (1 + f * mu**2) ** 2
    weights = {(0, 0): power, (2, 0): seen, (3, 2): -2.5 * (3 * mu**2 - 1) * seen}
    factors = [1, None, 1 + 2 * f / 3 + f * f / 5, -(4 * f / 3 + 4 * f * f / 7)]
    for (row, order), weight in weights.items():
        whole = np.trapezoid(k**2 * spectrum(k) * spherical_jn(order, np.outer(r, k)), k)
        lacking = factors[row] * whole / (2 * np.pi**2) - weight @ spherical_jn(
            order, np.outer(length, r)
        )
        assert missing[row] == pytest.approx(lacking, rel=0.05, abs=2e-5), row
    assert missing[1] == pytest.approx(120 * missing[0], rel=0.2)


@pytest.mark.parametrize(
    ("measure", "count", "edges", "message"),
    [
        (power_spectra, 300, [0.01, 0.02, 0.5], "too few of the box's modes"),
        (power_spectra, 300, [0.01, 0.02], "too few of the box's modes"),
        (power_spectra, 300, [0.1, 17], "k may reach 16.08"),
        (power_spectra, 1, [0.1, 0.5], "two or more"),
        (correlation_functions, 300, [1, 10], "pimax, 60, is over half the box"),
    ],
)
def test_what_cant_be_measured_is_refused(measure, count, edges, message):
    position = np.random.default_rng(0).uniform(0, 100, (count, 3))
    with pytest.raises(ValueError, match=message):
        measure(Galaxies(position, 0 * position, **FRAME), edges)
