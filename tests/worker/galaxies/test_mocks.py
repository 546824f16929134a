"""Mock galaxies, against the formulas of their HOD."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import erf

from emuherd_worker.galaxies import populate
from emuherd_worker.halos import HostHalos

COSMO = {"omega_m": 0.14, "omega_nu": 0.0, "h": 0.7, "w0": -1.0, "wa": 0.0}
FRAME = {"box": 500.0, "z": 0.55, "cosmo": COSMO}
HOD = {"log_mmin": 13.2, "sigma_logm": 0.5, "log_m1": 13.5, "alpha": 1.2, "kappa": 0.8}


def hosts_of(mass, **more):
    rng = np.random.default_rng(0)
    position, velocity = rng.uniform(0, 500, (len(mass), 3)), rng.normal(0, 300, (len(mass), 3))
    return HostHalos(position, velocity, mass, 6, **FRAME | more)


def power_law(lightest):
    """Masses whose cumulative number goes as M^-0.9, with 20,000 above 1e13."""
    count = int(20_000 * (lightest / 1e13) ** -0.9)
    return 1e13 * ((np.arange(count) + 0.5) / 20_000) ** (-1 / 0.9)


@pytest.mark.parametrize("mass", [1e13, 3e13, 2e14])
def test_halos_have_the_hods_numbers_and_satellites_only_with_a_central(mass):
    mock = populate(hosts_of(np.full(40_000, mass)), HOD, seed=1)
    central = (1 + erf((np.log10(mass) - 13.2) / 0.5)) / 2
    mean = (max(mass - 0.8 * 10**13.2, 0) / 10**13.5) ** 1.2
    assert mock.is_central.sum() / 40_000 == pytest.approx(central, abs=0.008)
    satellites = np.bincount(mock.host[~mock.is_central], minlength=40_000)
    beside = satellites[mock.host[mock.is_central]]
    assert beside.sum() == satellites.sum()
    assert [beside.mean(), beside.var()] == pytest.approx([mean, mean], rel=0.04)


def test_satellites_follow_nfw_and_the_virial_dispersion_and_centrals_their_halos():
    hosts = hosts_of(np.full(3000, 2e14))
    mock = populate(hosts, HOD, seed=2)
    offset = (mock.position - hosts.position[mock.host] + 250) % 500 - 250
    motion = mock.velocity - hosts.velocity[mock.host]
    assert abs(offset[mock.is_central]).max() < 1e-9
    assert not motion[mock.is_central].any()
    radius = (2e14 / (4 / 3 * np.pi * 200 * 2.775e11 * 0.14)) ** (1 / 3)
    x = 6 * np.linalg.norm(offset[~mock.is_central], axis=1) / radius
    enclosed = (np.log(1 + x) - x / (1 + x)) / (np.log(7) - 6 / 7)
    assert stats.kstest(enclosed, "uniform").pvalue > 0.01
    assert (
        stats.kstest(6 * offset[~mock.is_central, 2] / radius / x, "uniform", (-1, 2)).pvalue > 0.01
    )
    virial = np.sqrt(4.301e-9 * 2e14 / (2 * radius / 1.55))
    assert motion[~mock.is_central].std(axis=0) == pytest.approx([virial] * 3, rel=0.02)
    assert np.array_equal(populate(hosts, HOD, seed=2).position, mock.position)


def test_centrals_of_missing_halos_are_made_up_or_refused_and_never_lost_quietly():
    def centrals(lightest, **more):
        mass = power_law(lightest).clip(max=1e15)
        return populate(hosts_of(mass, **more), HOD, seed=3).is_central.sum()

    whole = centrals(5e11)
    assert centrals(7e12, complete_mass=0) < 0.88 * whole
    assert centrals(7e12, complete_mass=7e12) == pytest.approx(whole, rel=0.02)
    assert centrals(5e12, complete_mass=7e12) == pytest.approx(whole, rel=0.02)
    assert centrals(7e12, complete_mass=1e11) == pytest.approx(whole, rel=0.02)
    with pytest.raises(ValueError, match=r"About 1\d% .* under 7e\+12 .* complete_mass"):
        centrals(7e12)
    with pytest.raises(ValueError, match="raise log_mmin"):
        centrals(3e13, complete_mass=3e13)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_mmin": 1e13}, "log_mmin"),
        ({"sigma_logm": 0}, "sigma_logm"),
        ({"logM1": 14}, "did you mean 'log_m1'"),
        ({"log_m1": 9, "alpha": 2}, "satellites, over 1e"),
    ],
)
def test_a_bad_hod_is_named(change, message):
    with pytest.raises(ValueError, match=f"(?i){message}"):
        populate(hosts_of(np.full(300, 1e14)), HOD | change, seed=1)


@pytest.mark.parametrize(
    ("mass", "more", "message"),
    [
        (14.0, {}, "Each mass must lie"),
        (np.nan, {}, "Each mass must lie"),
        (1e14, {"box": 350}, "one unit"),
        (1e14, {"cosmo": COSMO | {"omega_m": 0.31}}, "looks like Omega_m"),
        (1e14, {"dispersion": [1, 2]}, r"dispersion must be numbers of shape \(300,\)"),
        (1e14, {"cosmo": COSMO | {"h": 70}}, "cosmo.h"),
    ],
)
def test_bad_halos_are_named(mass, more, message):
    with pytest.raises(ValueError, match=message):
        hosts_of(np.full(300, mass), **more)


@pytest.mark.parametrize("shares", [(0.3, 1, 1), (1, 0.3, 0.3), (0.93, 0.93, 0.93)])
def test_a_part_of_a_box_is_refused_and_a_few_clumps_are_not(shares):
    position = np.random.default_rng(0).uniform(0, 500, (5000, 3)) * shares
    with pytest.raises(ValueError, match="all of a periodic box"):
        HostHalos(position, 0 * position, np.full(5000, 1e14), 6, **FRAME)
    clumps = position[:50].repeat(100, axis=0)
    assert len(HostHalos(clumps, 0 * clumps, np.full(5000, 1e14), 6, **FRAME)) == 5000
