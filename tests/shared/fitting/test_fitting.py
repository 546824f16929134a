import numpy as np
import pytest
import toy_jobs

import emuherd
from emuherd.designs.sobol import sobol_tiers
from emuherd.fitting.fit import fit_observable
from emuherd.fitting.recipe import Method, Recipe, Samples
from emuherd.observables import Observable
from emuherd.parameters import ParameterSpace, Range
from emuherd.prediction.parts import Part
from tests.reference import FIDUCIAL, Universe


def test_ten_models_are_enough_for_three_parameters():
    """The baseline's inputs then outnumber the points, and a trend must not pass for noise."""
    pk = emuherd.load("mira-titan-linear")["linear_pk"]
    varied = {name: pk.space.varied[name] for name in ("omega_m", "sigma8", "h")}
    space = ParameterSpace(
        varied=varied, fixed={k: v for k, v in FIDUCIAL.items() if k not in varied}
    )
    points = space.points(sobol_tiers([14], 3, seed=1)[0])
    values = np.array([Universe(point, pk.axes["z"]).power(pk.axes["k"]) for point in points])
    names, held_out = list("abcdefghijklmn"), np.arange(14) >= 10
    samples = Samples(
        pk.observable, names, points, values, values, np.ones(14), held_out, np.zeros(14, bool)
    )
    recipe = Recipe([Part(pk.observable, pk.observable, space, "linear_pk/1")])
    assert fit_observable(samples, space, recipe).validation.summary.holdout.rms < 0.1


def test_one_points_absurd_noise_spoils_no_fit():
    space = ParameterSpace(varied={"a": Range(range=(0, 1)), "b": Range(range=(0, 1))})
    points, rng = space.sample(30, 0), np.random.default_rng(0)
    values = np.array([toy_jobs.curve(**each) for each in points])
    values *= 1 + 1e-3 * rng.standard_normal(values.shape)
    noise, flags = 1e-3 * rng.standard_normal((*values.shape, 1)), np.zeros(30, bool)
    noise[7] = -1000
    observable = Observable(name="curve", description="", unit="", axes=(toy_jobs.X,))
    samples = Samples(
        observable,
        [*map(str, range(30))],
        points,
        values,
        values,
        flags + 1,
        flags,
        flags,
        noise=noise,
    )
    fit = fit_observable(samples, space, Recipe([Part(observable, observable, space)]))
    assert fit.validation.summary.leave_one_out.rms < 0.2


@pytest.mark.parametrize("model", ["gaussian_process", "polynomial"])
def test_least_std_adds_to_std_in_quadrature_and_moves_no_value(model):
    space = ParameterSpace(varied={"a": Range(range=(0, 1)), "b": Range(range=(0, 1))})
    points, flags, fresh = space.sample(40, 0), np.zeros(40, bool), {"a": 0.4, "b": 0.6}
    values = np.array([toy_jobs.curve(**each) for each in points])
    observable = Observable(name="curve", description="", unit="", axes=(toy_jobs.X,))
    samples = Samples(
        observable, [*map(str, range(40))], points, values, values, flags + 1, flags, flags
    )
    parts = [Part(observable, observable, space)]
    plain, floored = (
        fit_observable(
            samples, space, Recipe(parts, Method(model=model, least_std=least))
        ).predictor
        for least in (0, 0.02)
    )
    assert np.array_equal(floored(fresh), plain(fresh))
    added = np.sqrt(floored.std(fresh) ** 2 - plain.std(fresh) ** 2)
    np.testing.assert_allclose(added / plain(fresh), 0.02, rtol=0.01)
