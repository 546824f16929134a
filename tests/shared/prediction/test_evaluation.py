"""Batches under NumPy: their values, their region, their memory and their shared work."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emuherd
from emuherd.baselines.cmb.expansion import Expansion
from emuherd.numerics.points import CHUNK, as_batch
from tests.emulators import FITTED, READY_MADE, batch_of, between_nodes, emulator, points_of
from tests.reference import MASSIVE, PLANCK


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize("name", READY_MADE + FITTED)
def test_a_batch_gives_what_its_points_give(name):
    plain = emulator(name)
    views = [plain, plain.in_h_units(), plain.extended()] if name in READY_MADE else [plain]
    for view in views:
        for observable, predictor in view.items():
            if view is not plain and predictor is plain[observable]:
                continue
            points, axes = points_of(name, 3, observable), between_nodes(predictor)
            batch = as_batch(points)
            for method in [predictor] if view in views[2:] else (predictor, predictor.std):
                assert_close(method(batch, **axes), [method(point, **axes) for point in points])
            for parameter, slopes in predictor.jacobian(points[1], **axes).items():
                assert_close(predictor.jacobian(batch, **axes)[parameter][1], slopes)


@pytest.mark.parametrize("count", [0, 1, CHUNK + 1, 5 * CHUNK])
def test_a_batch_of_any_length_may_vary_only_some_parameters(count):
    pk, h = emulator("mira-titan-linear")["linear_pk"], np.linspace(0.6, 0.8, count)
    batch, axes = MASSIVE | {"h": h}, {"k": [[0.1, 0.2, 0.3]] * 2, "z": 0.5}
    assert pk(batch, **axes).shape == pk.jacobian(batch, **axes)["ns"].shape == (count, 2, 3)
    assert pk.covariance(MASSIVE | {"h": h[:2]}, **axes).shape == (min(count, 2), 6, 6)
    if count:
        assert_close(pk(batch, **axes)[-1], pk(MASSIVE | {"h": h[-1]}, **axes))


def test_a_batch_may_vary_just_a_parameter_that_a_part_does_without():
    tt, point = emulator("pico")["tt"], PLANCK | {"omk": 0.0, "w": -1.0}
    expected = [tt(point | {"r": r}, ell=[10, 2000]) for r in (0.0, 1.0)]
    assert_close(tt(point | {"r": np.array([0.0, 1.0])}, ell=[10, 2000]), expected)


@given(st.floats(0, 2.02), st.integers(0, 2998), st.integers(1, 3000))
def test_part_of_the_grid_is_what_the_whole_grid_gives(z, start, length):
    """A first request works out only the nodes that it needs, and a second all of them."""
    for observable, axes in (("linear_pk", {"z": z}), ("nonlinear_pk", {"z": [z, z / 2]})):
        predictor = emulator("mira-titan-nonlinear")[observable]
        part = predictor(MASSIVE | {"h": 0.6 + z / 100}, **axes)
        predictor(MASSIVE)
        predictor(MASSIVE | {"h": 0.6 + z / 100})
        assert_close(part, predictor(MASSIVE | {"h": 0.6 + z / 100}, **axes))
    for name in ("planck", "pico"):
        ee, batch = emulator(name)["ee"], batch_of(name, 1)
        ell = ee.axes["ell"][start : start + length]
        assert_close(ee(batch, ell=ell), ee(batch)[:, start : start + length])


@pytest.mark.parametrize("name", ["pico", "mira-titan-linear", "two_clouds"])
def test_contains_tells_just_which_points_are_answered(name):
    space, generator = emulator(name).space, np.random.default_rng(1)
    batch = space.from_unit(generator.uniform(-0.03, 1.03, (200, len(space.varied))))
    batch[space.names[0]][:2] = np.nan, np.inf
    predictor, answered = emulator(name)["number" if name in FITTED else "rdrag"], []
    for row in range(200):
        point = {parameter: values[row] for parameter, values in batch.items()}
        try:
            answered.append(bool(np.isfinite(predictor(point))))
        except emuherd.ParameterError:
            answered.append(False)
        assert emulator(name).contains(point) is answered[-1]
    inside = emulator(name).contains(batch)
    assert inside.tolist() == answered
    assert 20 < inside.sum() < 180
    assert np.isfinite(predictor({n: values[inside] for n, values in batch.items()})).all()
    with pytest.raises(emuherd.ParameterError, match="index 0 of the batch"):
        predictor(batch)


def test_contains_holds_a_fixed_parameter_to_its_value_and_refuses_an_unknown_one():
    planck = emulator("planck")
    assert planck.contains(PLANCK | {"mnu": [0.06, 0.1]}).tolist() == [True, False]
    with pytest.raises(emuherd.ParameterError, match="did you mean 'ns'"):
        planck.contains(PLANCK | {"n_s": 1})


def test_the_likelihood_contains_only_what_it_answers():
    loglike, batch = emulator("planck")["loglike"], PLANCK | {"tau": np.array([0.054, 0.12])}
    assert emulator("planck").contains(batch).all()
    assert loglike.contains(batch).tolist() == [True, False]
    assert loglike(PLANCK | {"tau": np.zeros(0)}).shape == (0,)
    assert isinstance(loglike(PLANCK), float)
    with pytest.raises(emuherd.ParameterError, match="only near the likelihood's peak"):
        loglike(batch)


def test_a_batchs_memory_does_not_grow_with_its_length():
    pk, peaks = emulator("mira-titan-linear")["linear_pk"], []
    for count in (600, 6000):
        batch = batch_of("mira-titan-linear", count)
        tracemalloc.start()
        pk(batch, k=0.1, z=0.5)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0] < 30e6


@pytest.mark.parametrize("count", [None, 40])
def test_observables_at_the_same_points_solve_for_their_background_once(count, monkeypatch):
    pico, made, original = emuherd.load("pico"), [], Expansion.__init__
    given = batch_of("pico", count) if count else points_of("pico", 1)[0]
    monkeypatch.setattr(Expansion, "__init__", lambda *a: made.append(original(*a)))
    for observable in ("tt", "te", "ee", "angular_diameter_distance", "H0"):
        pico[observable](dict(given))
    assert len(made) == 1


def test_shared_work_is_never_stale():
    """The caller may change its own values, and the results, in place."""
    te, point, batch = emulator("planck")["te"], dict(PLANCK), batch_of("planck", 2)
    for values, step in ((point, 0.01), (batch, np.array([1e-4, 0]))):
        before = te(values).copy()
        te(values)[:] = 0
        assert np.array_equal(te(values), before)
        values["ns"] += step
        assert np.abs(te(values) - before).max() > 1e-3


def test_series_are_never_paired_against_their_indexes():
    h, tilt = pd.Series([0.6, 0.8]), pd.Series([0.9, 1.0], index=[1, 0])
    rdrag = emulator("mira-titan-linear")["rdrag"]
    assert rdrag(MASSIVE | {"h": h, "ns": tilt.sort_index()}).shape == (2,)
    with pytest.raises(emuherd.ParameterError, match="different indexes"):
        rdrag(MASSIVE | {"h": h, "ns": tilt})
    with pytest.raises(emuherd.ParameterError, match="'model' is not a parameter"):
        rdrag(pd.DataFrame(MASSIVE | {"model": ["A", "B"]}))


def test_a_pickle_leaves_the_caches_behind():
    abundance = emuherd.load("mira-titan-linear")["mass_function"]
    before = len(pickle.dumps(abundance))
    abundance.std(MASSIVE)
    assert len(pickle.dumps(abundance)) < 1.01 * before
