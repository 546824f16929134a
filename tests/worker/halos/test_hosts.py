"""Hosts of galaxies, among clumps whose masses and motions are known."""

import numpy as np
import pandas as pd
import pytest

import emuherd
from emuherd.physics.names import MATTER_PARAMETERS
from emuherd_worker import halos

COSMO = {"omega_m": 0.14, "omega_nu": 0.0, "h": 0.7, "w0": -1.0, "wa": 0.0}
K = np.geomspace(1e-3, 10, 100)
LINEAR = {"k": K, "linear_pk_cb": 6e6 * K / (1 + (K / 0.02) ** 2) ** 1.5}


def test_a_neighbour_is_kept_apart_and_a_subhalo_is_not():
    """The spacing is 1 Mpc, so 4,000 particles have a radius of 1.7 Mpc."""
    rng = np.random.default_rng(0)
    clumps = {4000: (0.1, 0.25, 900), 500: (2.8, 0.1, 400), 100: (38.7, 0.03, 200)}
    position = [rng.normal([x, 20, 20], size, (n, 3)) for n, (x, size, _) in clumps.items()]
    velocity = [rng.normal([n / 10, 0, 0], speed, (n, 3)) for n, (*_, speed) in clumps.items()]
    bridge = np.linspace([0.5, 20, 20], [2.7, 20, 20], 13)  # Its links are 0.18 Mpc long.
    field = rng.uniform(0, 40, (40**3 - 4613, 3))
    position = np.vstack([*position, bridge, field])
    velocity = np.vstack([*velocity, 0 * bridge, 0 * field])
    joined = halos.find_halos(position, velocity, cosmo=COSMO, box=40, reference="mean")
    assert joined["particles"][0] > 4500

    hosts = halos.find_host_halos(position, velocity, cosmo=COSMO, box=40, z=0, **LINEAR)
    particle = 2.7754e11 * 0.14
    assert hosts.mass / particle == pytest.approx([4100, 500], rel=0.02)
    assert hosts.position[:, 0] == pytest.approx([0.1, 2.8], abs=0.1)
    assert hosts.velocity[:, 0] == pytest.approx([400, 50], abs=45)
    assert hosts.dispersion == pytest.approx([900, 400], rel=0.05)
    assert hosts.complete_mass == pytest.approx(50 * particle, rel=1e-3)


@pytest.mark.needs("data")
def test_concentrations_are_diemer_and_joyces_as_colossus_has_them(data):
    table = pd.read_csv(data / "peers/halos.csv").groupby(["model", "z"])
    linear = emuherd.load("mira-titan-linear")["linear_pk_cb"]
    for (_, z), rows in list(table)[::7]:
        cosmo = rows.iloc[0][list(MATTER_PARAMETERS)].astype(float).to_dict()
        hubble = emuherd.load("mira-titan-linear")["hubble"](cosmo, z=z) / 100
        cold = (cosmo["omega_m"] - cosmo["omega_nu"]) * (1 + z) ** 3 / hubble**2
        # An NFW profile, continued out to 200 times the mean density.
        x, c = np.geomspace(1, 40, 3000), rows["c200c_diemer19"].to_numpy()
        inside, at_c = (np.log1p(y) - y / (1 + y) for y in (x, c))
        c200m = np.interp(-cold * at_c / c**3, -inside / x**3, x)
        mass = rows["m200c"] * np.interp(c200m, x, inside) / at_c
        today = {"k": linear.axes["k"], "linear_pk_cb": linear(cosmo, z=0)}
        found = halos.median_concentration(mass, cosmo=cosmo, z=z, **today)
        assert found == pytest.approx(c200m, rel=0.015)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mass": 13.5}, "1e11 to 1e16"),
        ({"k": K[::-1]}, "k must rise"),
        ({"k": K / 10}, "5/Mpc or more"),
        ({"linear_pk_cb": K[1:]}, "at each k"),
        ({"cosmo": pd.Series(COSMO | {"sigma8": 0.3})}, "and cosmo 0.3; give the spectrum at"),
    ],
)
def test_bad_input_for_a_concentration_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        halos.median_concentration(**{"mass": 1e14, "cosmo": COSMO, "z": 0, **LINEAR} | change)
