"""The ready-made `mira-titan-nonlinear`, beside fits that it was never given."""

import numpy as np
import pytest

import emuherd
from tests.reference import FIDUCIAL, MASSIVE, Universe

EMULATOR = emuherd.load("mira-titan-nonlinear")
SIMULATED = ("nonlinear_pk", "nonlinear_pk_cb", "fof_mass_function", "so_mass_function")


@pytest.mark.parametrize("point", [FIDUCIAL, MASSIVE])
def test_its_spectrum_is_linear_on_large_scales_and_near_hmcode_on_small_ones(point):
    universe, pk, z = Universe(point, [0, 1]), EMULATOR["nonlinear_pk"], [0, 1]
    large, small = np.geomspace(0.001, 0.02, 9), np.geomspace(0.02, 5, 30)
    np.testing.assert_allclose(pk(point, k=large, z=z), universe.power(large), rtol=0.01)
    np.testing.assert_allclose(pk(point, k=small, z=z), universe.fitted_power(small), rtol=0.08)


def test_its_groups_are_near_bhattacharyas_fit_and_outnumber_its_spheres():
    mass = np.geomspace(5e12, 5e14, 11)
    groups, spheres = (EMULATOR[name](FIDUCIAL, mass=mass, z=0) for name in SIMULATED[2:])
    np.testing.assert_allclose(groups, Universe(FIDUCIAL, [0]).mass_function(mass)[:, 0], rtol=0.05)
    assert ((spheres > 0.4 * groups) & (spheres < 0.85 * groups)).all()


@pytest.mark.parametrize("name", SIMULATED)
def test_it_says_gravity_only_and_its_std_is_of_the_size_of_its_noise(name):
    predictor = EMULATOR[name]
    assert "gravity-only" in predictor.observable.description
    at, (low, high) = ({"k": [0.5, 5]}, (0.008, 0.07)) if "pk" in name else ({}, (0.02, 0.2))
    shares = predictor.std(FIDUCIAL, z=0, **at) / predictor(FIDUCIAL, z=0, **at)
    assert low < shares.min() < shares.max() < high


@pytest.mark.parametrize("name", SIMULATED)
def test_its_derivatives_are_those_of_its_values(name):
    predictor, slopes = EMULATOR[name], EMULATOR[name].jacobian(MASSIVE, z=0.5)
    for parameter in ("h", "omega_nu", "wa"):
        step = 1e-5 * MASSIVE[parameter]
        up, down = (
            predictor(MASSIVE | {parameter: MASSIVE[parameter] + s}, z=0.5) for s in (step, -step)
        )
        scale = 1e-4 * predictor(MASSIVE, z=0.5) / MASSIVE[parameter]
        assert (np.abs((up - down) / (2 * step) - slopes[parameter]) < scale).all()
