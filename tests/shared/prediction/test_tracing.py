"""Predictions under JAX, against those under NumPy, whose derivatives are worked out apart."""

import gc
import weakref
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emuherd
from emuherd.baselines import BASELINES
from emuherd.numerics import jax_namespace
from emuherd.numerics.points import Points
from tests.emulators import FITTED, batch_of, between_nodes, emulator, points_of
from tests.reference import FIDUCIAL, HOD, MASSIVE, PLANCK

#: One observable for each kind of model, part and view. Other baselines have a test of their own.
CASES = [
    *(("planck", observable, "plain") for observable in ("te", "loglike")),
    ("planck", "transfer", "h units"),
    ("pico", "ee", "plain"),
    ("pico", "angular_diameter_distance", "extended"),
    ("mira-titan-linear", "linear_pk", "h units"),
    ("mira-titan-linear", "comoving_distance", "plain"),
    ("mira-titan-nonlinear", "nonlinear_pk", "extended"),
    *((name, "sheet", "plain") for name in FITTED),
]
NODES = {"ell": [2.0, 300, 2000], "k": [0.01, 0.2, 3], "z": [0, 1.5], "mass": [1e13, 1e15]}
NODES["r"] = [0.3, 2, 30]


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def predictor_of(name, observable, view):
    views = {"h units": "in_h_units", "extended": "extended"}
    return (getattr(emulator(name), views[view])() if view in views else emulator(name))[observable]


def assert_close(found, expected, tolerance=1e-7):
    assert np.shape(found) == np.shape(expected)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found, expected, tolerance, tolerance * np.abs(expected).max())


@pytest.mark.parametrize(("name", "observable", "view"), CASES)
def test_values_and_gradients_are_numpys(name, observable, view):
    predictor, batch = predictor_of(name, observable, view), batch_of(name, 2, observable)
    axes = between_nodes(predictor)

    def total(point):
        values = predictor(point, **axes)
        return values.sum(), values

    gradients, values = jax.jit(jax.vmap(jax.grad(total, has_aux=True)))(batch)
    assert_close(values, predictor(batch, **axes), 1e-10)
    for parameter, slopes in predictor.jacobian(batch, **axes).items():
        assert_close(gradients[parameter], slopes.reshape(2, -1).sum(axis=1), 1e-6)


@pytest.mark.parametrize(("name", "observable", "view"), [c for c in CASES if c[2] != "extended"])
def test_std_is_numpys_and_has_a_gradient(name, observable, view):
    predictor, [point] = predictor_of(name, observable, view), points_of(name, 1, observable)
    axes, first = between_nodes(predictor), "b" if name in FITTED else next(iter(point))

    def total(value):
        return predictor.std(point | {first: value}, **axes).sum()

    value, gradient = jax.jit(jax.value_and_grad(total))(point[first])
    step = 1e-4 * np.ptp(predictor.space.varied[first].range)
    assert_close(value, total(point[first]), 1e-5)
    difference = (total(point[first] + step) - total(point[first] - step)) / (2 * step)
    assert gradient == pytest.approx(difference, rel=0.02, abs=2e-6 * float(value) / step)


@pytest.mark.parametrize("family", ["cmb", "matter"])
def test_every_baseline_is_the_same_formula(family):
    point = (
        PLANCK | {"omk": -0.02, "r": 0.1, "w": -0.9, "mnu": 0.06}
        if family == "cmb"
        else MASSIVE | HOD
    )
    guesses = {
        name: baseline.on_grid(*(np.array(NODES[axis]) for axis in baseline.axes or ()))
        for name, baseline in BASELINES.items()
        if name != "none" and name.startswith("cmb") == (family == "cmb")
    }

    def at(values, xp):
        points = Points(values, xp)
        return {name: guess(points) for name, guess in guesses.items()}

    found = jax.jit(lambda values: at(values, jax_namespace))(point)
    jax.tree.map(lambda a, b: assert_close(np.ravel(a), np.ravel(b), 1e-9), found, at(point, np))


@pytest.mark.parametrize(
    ("name", "observable", "point"),
    [
        ("planck", "ee", PLANCK),
        ("pico", "tt", PLANCK | {"omk": 0.0, "r": 0.0, "w": -1.0}),
        ("mira-titan-linear", "hubble", FIDUCIAL),  # With no neutrino mass.
        ("gaussian_process", "wave", None),
    ],
)
def test_a_hessian_is_the_slope_of_the_jacobian(name, observable, point):
    predictor = emulator(name)[observable]
    if point is None:  # At a training point, where the kernel's distance is zero.
        model = predictor.parts[0].model
        [point] = predictor.space.points(model.process.inputs[:1] + model.centre)
    point, axes = {n: float(v) for n, v in point.items()}, between_nodes(predictor)
    hessian = jax.jit(jax.hessian(lambda values: predictor(values, **axes).sum()))(point)
    assert np.isfinite(jax.tree.leaves(hessian)).all()
    first = next(iter(point))
    step = 1e-4 * np.ptp(predictor.space.varied[first].range)
    low, high = (
        predictor.jacobian(point | {first: point[first] + s}, **axes) for s in (-step, step)
    )
    for other in point:
        difference = (high[other] - low[other]).sum() / (2 * step)
        assert hessian[first][other] == pytest.approx(difference, rel=2e-3)


def test_the_axes_may_be_traced():
    pk = emulator("mira-titan-linear").extended().in_h_units()["linear_pk"]
    both = jax.jit(jax.vmap(jax.value_and_grad(lambda k, z: pk(MASSIVE, k=k, z=z), (0, 1))))
    k, z = np.array([0.13, 40.0, 1e4, 0.1]), np.array([0.7, 3.3, 1.0, -0.1])
    values, (by_k, by_z) = both(k, z)
    for row in range(2):
        near = pk(
            MASSIVE, k=k[row] * (1 + 1e-6 * np.arange(-1, 2)), z=z[row] + 1e-6 * np.arange(-1, 2)
        )
        assert_close(values[row], near[1, 1], 1e-10)
        assert_close(by_k[row], (near[2, 1] - near[0, 1]) / (2e-6 * k[row]), 1e-5)
        assert_close(by_z[row], (near[1, 2] - near[1, 0]) / 2e-6, 1e-5)
    assert np.isnan([values[2:], by_k[2:], by_z[2:]]).all()


def test_a_long_batch_of_jaxs_arrays_gives_jaxs_arrays():
    wave, batch = emulator("polynomial")["wave"], batch_of("polynomial", 101)
    theirs = jax.tree.map(jnp.asarray, batch)
    assert isinstance(wave(theirs), jax.Array)
    for method in (wave, wave.covariance):
        assert_close(jax.jit(partial(method, x=[0.5, 1]))(theirs), method(batch, x=[0.5, 1]))
    assert_close(jax.jit(wave.jacobian)(theirs)["b"], wave.jacobian(theirs)["b"])


@pytest.mark.parametrize(
    ("name", "observable", "outside"),
    [
        ("planck", "H0", {"ns": 1.1}),
        ("planck", "H0", {"ns": np.nan}),
        ("planck", "loglike", {"tau": 0.12}),
        ("pico", "H0", {"omk": 0.3, "omch2": 0.06, "theta_MC_100": 1.08}),
        ("two_clouds", "number", {"a": 0.5}),
    ],
)
def test_outside_the_region_a_traced_point_gives_nan(name, observable, outside):
    predictor, [point] = emulator(name)[observable], points_of(name, 1, observable)
    batch = {n: np.array([value, outside.get(n, value)]) for n, value in point.items()}
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(predictor)))(batch)
    for found in (values, gradients[next(iter(point))]):
        assert np.isnan(found).tolist() == [False, True]
    assert jax.jit(predictor.contains)(batch).tolist() == [True, False]
    if observable != "loglike":
        with pytest.raises(emuherd.ParameterError, match="index 1 of the batch"):
            predictor(jax.tree.map(jnp.asarray, batch))


def test_cambs_names_are_traced_too():
    tt, point = emulator("planck")["tt"], {n: v for n, v in PLANCK.items() if n != "theta_MC_100"}
    gradient = jax.grad(lambda hubble: tt(point | {"H0": hubble}, ell=700))(67.4)
    assert_close(gradient, tt.jacobian(point | {"H0": 67.4}, ell=700)["H0"], 1e-6)


def test_single_precision_is_refused_with_the_way_out_and_its_numbers_are_widened():
    tt, tilt = emulator("planck")["tt"], np.float32(0.96)
    with jax.enable_x64(False), pytest.raises(ValueError, match="jax_enable_x64"):
        jax.grad(lambda ns: tt(PLANCK | {"ns": ns}, ell=700))(0.96)
    assert_close(tt(PLANCK | {"ns": jnp.asarray(tilt)}), tt(PLANCK | {"ns": float(tilt)}), 1e-12)


def test_a_point_outside_leaves_the_others_gradients_alone():
    hubble = emulator("mira-titan-linear")["hubble"]

    def at(omega_m, z):
        return hubble(MASSIVE | {"omega_m": omega_m, "h": [0.7, 0.95 + 0 * omega_m]}, z=[z])[:, 0]

    expected = hubble.jacobian(MASSIVE | {"omega_m": 0.14, "h": 0.7}, z=1)["omega_m"]
    for mode in (jax.jacfwd, jax.jacrev):
        inside, outside = jax.jit(mode(at))(0.14, 1.0)
        assert_close(inside, expected)
        assert np.isnan(outside)


def test_a_derivative_by_a_fixed_parameter_is_refused():
    def sigma8(ns, mnu):
        return emulator("planck")["sigma8"](PLANCK | {"ns": ns, "mnu": mnu})

    assert jax.jit(jax.grad(sigma8))(0.96, 0.06) > 0
    with pytest.raises(emuherd.ParameterError, match="mnu is fixed"):
        jax.grad(sigma8, 1)(0.96, 0.06)


def test_compiled_formulas_go_with_their_emulator():
    planck = emuherd.load("planck")
    jax.jit(planck["H0"])(PLANCK)
    model = weakref.ref(planck["H0"].parts[0].model)
    del planck
    jax.clear_caches()
    gc.collect()
    assert model() is None
