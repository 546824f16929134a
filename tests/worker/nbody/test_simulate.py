import numpy as np
import pytest

import emuherd
from emuherd.errors import InputError
from emuherd_worker.nbody import simulate
from tests.reference import MASSIVE

LINEAR = emuherd.load("mira-titan-linear")
K, PK = LINEAR["linear_pk_cb"].axes["k"], LINEAR["linear_pk_cb"](MASSIVE, z=0)
SMALL = {"particles": 24, "mesh": 48, "box": 500, "steps": 10, "seed": 3}


def boost(**settings):
    runs = [simulate(MASSIVE, K, PK, **SMALL | settings, flipped=f).spectra for f in (False, True)]
    return np.mean([each.power / each.linear for each in runs], axis=0)


def test_threads_change_no_bit():
    one, three = (simulate(MASSIVE, K, PK, **SMALL, threads=count) for count in (1, 3))
    assert np.array_equal(one.position, three.position)
    assert np.array_equal(one.spectra.power, three.spectra.power)


def test_momentum_stays_zero_and_particles_in_the_box():
    run = simulate(MASSIVE, K, PK, **SMALL)
    assert np.abs(run.velocity.mean(axis=0, dtype=float)).max() < 1e-5 * run.velocity.std()
    assert 0 <= run.position.min() < run.position.max() < 500


def test_faint_waves_move_at_the_speed_of_linear_theory():
    run = simulate(MASSIVE, K, PK / 1e4 / (1 + (K / 0.02) ** 8), **SMALL)
    moved = run.position - (np.indices((24,) * 3).reshape(3, -1).T + 0.25) * 500 / 24
    rate = LINEAR["fsigma8"](MASSIVE, z=0) / MASSIVE["sigma8"]
    assert (run.velocity * moved).sum() / (moved**2).sum() == pytest.approx(62 * rate, rel=0.04)


def test_modes_are_counted_and_the_linear_power_is_the_inputs():
    spectra = simulate(MASSIVE, K, PK, **SMALL, redshifts=[1]).spectra
    assert (spectra.modes[:3].tolist(), spectra.z.tolist()) == ([18, 62, 98], [0, 1])
    first = LINEAR["linear_pk_cb"](MASSIVE, k=2 * np.pi / 500 * np.sqrt([1, 2]), z=0) @ [
        1 / 3,
        2 / 3,
    ]
    assert spectra.linear[0, 0] == pytest.approx(first, rel=1e-4)


def test_a_run_that_stops_early_is_the_start_of_a_whole_one():
    whole = simulate(MASSIVE, K, PK, **SMALL | {"steps": 30}, redshifts=[0.55, 2]).spectra
    early = simulate(MASSIVE, K, PK, **SMALL | {"steps": 25}, redshifts=[2], final_z=0.55).spectra
    assert early.z.tolist() == [0.55, 2]
    np.testing.assert_allclose(early.linear, whole.linear[:, 1:], rtol=1e-5)
    np.testing.assert_allclose(early.power, whole.power[:, 1:], rtol=1e-3)
    with pytest.raises(InputError, match=r"ends at z = 1, before the output at 0\.5"):
        simulate(MASSIVE, K, PK, **SMALL, redshifts=[0.5], final_z=1)


def test_a_run_that_stops_early_has_that_times_velocities():
    run = simulate(MASSIVE, K, PK / 1e4 / (1 + (K / 0.02) ** 8), **SMALL, final_z=1)
    moved = run.position - (np.indices((24,) * 3).reshape(3, -1).T + 0.25) * 500 / 24
    today, then = LINEAR["linear_pk_cb"](MASSIVE, k=0.1, z=[0, 1])
    rate = LINEAR["fsigma8"](MASSIVE, z=1) / MASSIVE["sigma8"] * np.sqrt(today / then)
    expected = LINEAR["hubble"](MASSIVE, z=1) / 2 * rate
    assert (run.velocity * moved).sum() / (moved**2).sum() == pytest.approx(expected, rel=0.04)


def test_doubling_the_mesh_and_steps_moves_the_power_by_under_a_percent():
    common = {"particles": 32, "box": 32 * 1300 / 512, "redshifts": [2]}
    coarse, fine = boost(**common, mesh=64, steps=30), boost(**common, mesh=128, steps=60)
    np.testing.assert_allclose(coarse[:3], fine[:3], rtol=0.01)  # To k = 0.24.


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mesh": 50}, "multiple of particles"),
        ({"box": -1}, "box"),
        ({"box": 5}, "needs the spectrum from"),
        ({"seed": -1}, "seed"),
        ({"redshifts": [30]}, "from 0 to 4"),
        ({"redshifts": [1, 2], "steps": 2}, "raise steps"),
        ({"cosmo": {"h": 0.7}}, "omega_m' is missing"),
        ({"cosmo": MASSIVE | {"omk": 0.1}}, "'omk' is not a known key"),
        ({"cosmo": None}, "cosmo"),
        ({"particles": 64**3}, "along one side"),
        ({"cosmo": MASSIVE | {"h": 62}}, "cosmo.h"),
        ({"cosmo": MASSIVE | {"wa": 1}}, r"w0 \+ wa"),
        ({"linear_pk_cb": PK * np.nan}, "finite"),
        ({"linear_pk_cb": PK[1:]}, "one length"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        simulate(**{"cosmo": MASSIVE, "k": K, "linear_pk_cb": PK} | SMALL | change)
