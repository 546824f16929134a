import copy
import subprocess
import sys
from multiprocessing.reduction import ForkingPickler

import camb
import numpy as np
import pytest

import emuherd
from tests.reference import FIDUCIAL, MASSIVE, PLANCK, Universe

EMULATOR = emuherd.load("mira-titan-linear")
PK = EMULATOR["linear_pk"]
K, MASS = np.geomspace(0.001, 10, 333), np.geomspace(2e12, 1e15, 17)
TOLERANCES = {
    "linear_pk": 3e-3,
    "linear_pk_cb": 3e-3,
    "mass_function": 3e-2,
    "As": 3e-3,
    "fsigma8": 1e-3,
}


@pytest.mark.parametrize("point", [FIDUCIAL, MASSIVE])
def test_every_observable_matches_camb_off_the_grid(point):
    z = [0, 0.03, 0.77, 2.02]
    truth = Universe(point, z).observables(K, MASS)
    assert truth.keys() == EMULATOR.keys()
    for name, predictor in EMULATOR.items():
        axes = {axis: {"k": K, "mass": MASS, "z": z}[axis] for axis in predictor.axes}
        np.testing.assert_allclose(
            predictor(point, **axes), truth[name], rtol=TOLERANCES.get(name, 2e-5)
        )
    np.testing.assert_allclose(
        EMULATOR["mass_function"](point, mass=MASS, z=0), truth["mass_function"][:, 0], rtol=3e-3
    )


@pytest.mark.parametrize(
    "corner", [(0, 0, 1, 1, 1, 1, 0, 1), (0, 1, 0, 1, 0, 1, 0, 0), (1, 1, 1, 0, 1, 0, 1, 0)]
)
def test_the_spectrum_is_within_half_a_percent_of_camb_at_the_hardest_corners(corner):
    pk, k, z = EMULATOR["linear_pk"], np.geomspace(0.001, 10, 300), [0, 0.7, 2.02]
    [point] = EMULATOR.space.points(np.array([corner], dtype=float))
    truth = Universe(point, z).power(k)
    np.testing.assert_allclose(pk(point, k=k, z=z), truth, rtol=0.005)
    assert (np.abs(pk(point, k=k, z=z) - truth) < 2 * pk.std(point, k=k, z=z)).mean() > 0.85


def test_camb_settings_and_the_emulated_amplitude_give_sigma8_back():
    parameters = camb.set_params(
        H0=62, ombh2=0.022, omch2=0.121, omnuh2_active=0.006, ns=1.01, w=-0.85, wa=0.3,
        As=float(EMULATOR["As"](MASSIVE)), redshifts=[0], **EMULATOR.provenance["camb_settings"],
    )  # fmt: skip
    assert camb.get_results(parameters).get_sigma8_0() == pytest.approx(0.76, rel=1.5e-3)


def test_shapes():
    k, z = PK.axes["k"], PK.axes["z"]
    batch = FIDUCIAL | {"h": np.array([0.6, 0.7, 0.8])}
    for method in (PK, PK.std, lambda *given, **axes: PK.jacobian(*given, **axes)["h"]):
        assert method(FIDUCIAL).shape == (len(k), len(z))
        assert method(FIDUCIAL, k=K, z=0.5).shape == K.shape
        assert method(FIDUCIAL, k=0.1, z=0.5).shape == ()
        assert method(batch, k=[0.1, 1]).shape == (3, 2, len(z))
    alone = PK(FIDUCIAL | {"h": 0.7}, k=0.1, z=1)
    assert PK(batch, k=0.1, z=1)[1] == pytest.approx(alone, rel=1e-13)  # Rounding may differ.
    np.testing.assert_allclose(PK(FIDUCIAL, k=k, z=z), PK(FIDUCIAL), rtol=1e-12)
    assert EMULATOR["rdrag"](batch).shape == (3,)


@pytest.mark.parametrize("name", EMULATOR)
def test_the_jacobian_matches_differences(name):
    predictor = EMULATOR[name]
    value = predictor(MASSIVE)
    for parameter, derivative in predictor.jacobian(MASSIVE).items():
        step = 1e-3 * abs(MASSIVE[parameter])
        up, down = (predictor(MASSIVE | {parameter: MASSIVE[parameter] + s}) for s in (step, -step))
        assert (
            np.abs(derivative * step - (up - down) / 2)
            <= 1e-4 * np.abs(up - down) * 30 + 1e-6 * np.abs(value)
        ).all()


def test_the_jacobian_holds_on_the_massless_edge():
    jacobian = PK.jacobian(FIDUCIAL, k=K, z=0)
    assert all(np.isfinite(each).all() for each in jacobian.values())
    np.testing.assert_allclose(jacobian["sigma8"], 2 * PK(FIDUCIAL, k=K, z=0) / 0.8, rtol=5e-3)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"k": [0.1, 10.01]}, "k = 10.01 is outside its range, 0.001 to 10 1/Mpc"),
        ({"z": -0.01}, "z = -0.01 is outside"),
        ({"z": np.nan}, "z = nan"),
        ({"k": "all"}, "k must be a number"),
        ({"mass": 1e13}, "'mass' is not an axis"),
    ],
)
def test_nothing_is_extrapolated_or_ignored(axes, message):
    for method in (PK, PK.std, PK.jacobian):
        with pytest.raises(emuherd.AxisError, match=message):
            method(FIDUCIAL, **axes)


@pytest.mark.parametrize("name", ["linear_pk", "comoving_distance"])
def test_one_call_leaves_nothing_behind_for_the_next(name):
    predictor = EMULATOR[name]
    expected = predictor(MASSIVE).copy()
    predictor(MASSIVE)[:] = 0
    assert np.array_equal(predictor(MASSIVE), expected)
    predictor.jacobian(MASSIVE)
    assert np.array_equal(predictor(MASSIVE), expected)


def test_an_emulator_can_go_to_another_process():
    assert np.array_equal(copy.deepcopy(EMULATOR)["linear_pk"](MASSIVE), PK(MASSIVE))
    assert len(ForkingPickler.dumps(PK)) > PK.parts[0].model.mean.nbytes


def test_a_bad_batch_is_named():
    with pytest.raises(ValueError, match=r"index 1 of the batch, h = 0\.9 "):
        PK(FIDUCIAL | {"h": [0.7, 0.9]})
    with pytest.raises(ValueError, match="one length"):
        PK(FIDUCIAL | {"h": [0.7, 0.8], "ns": [1.0]})


def test_predicting_imports_nothing_heavy():
    flat = PLANCK | {"omk": 0, "r": 0, "w": -1}
    script = (
        f"import sys, emuherd; emuherd.load('mira-titan-linear')['linear_pk'].std({FIDUCIAL}); "
        f"emuherd.load('pico')['ee'].std({flat}); "
        "print(*{'camb', 'celery', 'flask', 'matplotlib', 'numba', 'scipy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
