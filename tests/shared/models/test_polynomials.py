from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emuherd.models.model import Problem
from emuherd.models.polynomial.fitting import fit_polynomials
from emuherd.models.polynomial.legendre import Terms
from emuherd.models.polynomial.model import PolynomialModel
from emuherd.models.polynomial.partition import (
    Cells,
    cluster_walls,
    hyperplane_walls,
    no_walls,
)
from emuherd.numerics.duals import Dual

RANDOM = np.random.default_rng(1)
X, FRESH = RANDOM.random((200, 3)), RANDOM.random((300, 3))


def fit(x, values, **options):
    return fit_polynomials(replace(Problem.plain(x, values), **options))


def worst(model, function, points=FRESH):
    return np.abs([model.predict(x) for x in points] - function(points)).max()


def sextic(x):
    a, b, c = x.T
    return np.column_stack([1e3 + a**6 - 3 * a * b * c, (a * b) ** 2 + c**3])


def bent(x):
    a, b, c = x.T
    return np.column_stack([np.tanh(12 * (a - 0.3)) + b, np.sin(14 * a) + c])


def test_terms_are_orthonormal_over_the_box():
    nodes, weights = np.polynomial.legendre.leggauss(8)
    degrees = np.column_stack([np.arange(7), np.zeros(7)]).astype(np.uint8)
    design = Terms(degrees, no_walls(1))(nodes[:, None])
    np.testing.assert_allclose(design.T * weights / 2 @ design, np.eye(7), atol=1e-12)


def test_a_polynomial_of_order_six_comes_back():
    assert worst(fit(X, sextic(X)).model, sextic) < 1e-5


def test_the_order_is_capped_on_request():
    model = fit(X, sextic(X), order=2).model
    assert model.box.terms.degrees.sum(axis=1).max() == 2


def test_noise_is_not_fitted_and_shows_in_the_error_bars():
    def line(x):
        return np.outer(x @ [1, 2, 3], np.linspace(1, 2, 30))

    def noisy(x):
        return line(x) + np.random.default_rng(len(x)).normal(0, 0.01, (len(x), 30))

    model = fit(X, noisy(X)).model
    assert (len(model.bases[0]), len(model.box.coefficients)) == (1, 4)
    assert worst(model, line) < 0.01
    misses = np.abs([model.predict(x) for x in FRESH] - noisy(FRESH))
    assert 0.93 < (misses < 2 * np.array([model.std(x) for x in FRESH])).mean() < 0.98


def test_left_out_errors_are_those_of_a_fit_without_the_point():
    values = np.random.default_rng(2).random((20, 2))
    errors = fit(X[:20], values, order=1).errors
    design = np.column_stack([np.ones(20), X[:20]])
    slopes = np.linalg.lstsq(design[1:], values[1:])[0]
    kept = fit(X[:20], values, order=1).model.bases[0]
    expected = (design[0] @ slopes - values[0]) @ kept.T
    np.testing.assert_allclose(errors[0] @ kept.T, expected, atol=1e-6)


@pytest.mark.parametrize("partition", [{"cuts": {0: [0.25, 0.5, 0.75]}}, {"clusters": 5}])
def test_a_partition_helps_and_leaves_no_seam(partition):
    x = X * [1, 0.02, 0.02] if "cuts" in partition else X[:, :1]
    whole = np.pad(x, ((0, 0), (0, 3 - x.shape[1])))
    plain, divided = (fit(x, bent(whole), **p) for p in ({}, partition))
    assert divided.errors.std() < plain.errors.std() / 5
    # Along a line through every border, no step in the value or its slope stands out.
    line = np.linspace(0.02, 0.98, 4001)[:, None] * x.max(axis=0)
    values = np.array([divided.model.predict(each) for each in line])
    truth = bent(np.pad(line, ((0, 0), (0, 3 - x.shape[1]))))
    for order in (1, 2):
        assert (
            np.abs(np.diff(values, order, 0)).max() < 1.5 * np.abs(np.diff(truth, order, 0)).max()
        )


@given(st.lists(st.floats(-1.2, 1.2), min_size=3, max_size=3))
def test_shares_of_cells_add_up_to_one(point):
    planes = hyperplane_walls({0: [-0.7, -0.2, 0.6], 2: [0.1]}, 3)
    for walls in (planes, cluster_walls(2 * X - 1, 6)):
        shares = Cells(walls).memberships(np.array(point))
        assert min(shares) >= 0
        assert sum(shares) == pytest.approx(1)


def test_a_point_deep_in_a_cell_belongs_to_it_alone():
    walls = hyperplane_walls({0: [-0.5, 0.5]}, 1)
    found = [Cells(walls).memberships(np.array([x])) for x in (-0.9, 0.0, 0.5)]
    np.testing.assert_allclose(found, [[1, 0, 0], [0, 1, 0], [0, 0.5, 0.5]])


def test_the_near_peak_level_sharpens_the_peak_and_leaves_the_box_alone():
    cloud = 0.3 + 0.03 * np.random.default_rng(3).normal(size=(160, 3))
    x = np.vstack([X, cloud[:100]])
    box, both = fit(X, bent(X)).model, fit(x, bent(x), near_peak=np.arange(300) >= 200).model
    assert worst(both, bent, cloud[100:]) < worst(box, bent, cloud[100:]) / 10
    assert both.std(cloud[-1]).max() < both.std(FRESH[0]).max() / 10
    np.testing.assert_allclose(
        both.predict(np.full(3, 0.8)), box.predict(np.full(3, 0.8)), atol=1e-3
    )
    line = np.linspace(0, 1, 4001)[:, None] * [1, 0, 0] + [0, 0.3, 0.3]
    values = np.array([both.predict(each) for each in line])
    assert np.abs(np.diff(values, 2, 0)).max() < 1e-4
    slope = both.predict(Dual(line[1700], np.eye(3))).slopes[0]
    np.testing.assert_allclose(slope, (values[1701] - values[1699]) / 5e-4, rtol=1e-3)

    again = PolynomialModel.from_arrays(both.arrays())
    np.testing.assert_array_equal(again.predict(cloud[0]), both.predict(cloud[0]))


@pytest.mark.parametrize("count", [5, 6, 9])
def test_a_handful_of_points_and_a_constant_are_fitted(count):
    values = np.column_stack([X[:count] @ [1, 2, 3], np.full(count, 7.0)])
    model = fit(X[:count], values).model
    np.testing.assert_allclose(model.predict(FRESH[0]), [FRESH[0] @ [1, 2, 3], 7], rtol=1e-4)
    assert np.isfinite(model.std(FRESH[0])).all()
    assert fit(X[:count], np.full((count, 2), 3.0)).model.predict(FRESH[0]).tolist() == [3, 3]


def test_inputs_that_are_constant_or_repeat_others_do_no_harm():
    """A baseline's extra inputs become so where their parameters are fixed."""

    def padded(x):
        return np.column_stack([x, 2 * x[:, 0], 0 * x[:, 0], (0.1 + x[:, 1]) - x[:, 1]])

    model = fit(padded(X), sextic(X)).model
    assert worst(model, lambda x: sextic(x[:, :3]), padded(FRESH)) < 1e-3
    assert model.std(padded(FRESH)[0]).max() < 1e-2


def test_one_far_point_costs_the_others_no_components():
    """Nothing predicts it, so its squared error outweighs all that the small components explain."""

    def curves(x):
        weights = np.column_stack([x[:, 0], 0.1 * x[:, 1], 0.01 * x[:, 2]])
        return weights @ np.cos(np.outer([1, 2, 3], np.linspace(0, np.pi, 20)))

    x = np.random.default_rng(0).uniform(size=(400, 4))
    x[:, 3] = 0
    x[0, 3] = 1
    values = curves(x)
    values[0] += 3
    model = fit(x, values).model
    assert np.abs(model.predict(x[1:]) - values[1:]).max() < 1e-3


def test_noise_that_a_group_shares_is_not_taken_for_curvature():
    """Each of 40 simulations has an error of 0.01, and 30 draws of an analysis's own parameters."""
    rng, groups = np.random.default_rng(0), np.arange(40).repeat(30)
    slopes = rng.normal(0, 0.01, (8, 3))

    def truth(x):
        return x[:, :8] @ slopes + 0.1 * x[:, 8:9] * x[:, 9:] + 0.01 * x[:, :1] * x[:, 1:2]

    x = np.hstack([rng.uniform(-1, 1, (40, 8))[groups], rng.uniform(-1, 1, (1200, 2))])
    values = truth(x) + rng.normal(0, 0.01, (40, 3))[groups]
    problem = replace(Problem.plain(x, values), groups=groups, order=3)
    model, fresh = (
        fit_polynomials(problem, cross_validate=False).model,
        rng.uniform(-1, 1, (300, 10)),
    )
    assert np.std(model.predict(fresh) - truth(fresh)) < 0.01
