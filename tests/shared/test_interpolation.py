import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from emuherd.interpolation import Interpolator, MidpointErrors
from emuherd.observables import Axis
from emuherd.prediction.grid import Grid


@given(st.integers(0, 1000), st.integers(2, 20))
def test_polynomials_come_out_exactly(seed, count):
    rng = np.random.default_rng(seed)
    nodes = np.cumsum(rng.uniform(0.1, 0.3, count))
    polynomial = np.polynomial.Polynomial(rng.normal(size=min(count, 6)))
    at = np.append(rng.uniform(nodes[0], nodes[-1], 30), nodes)
    np.testing.assert_allclose(
        Interpolator(nodes).matrix(at) @ polynomial(nodes), polynomial(at), atol=1e-8
    )


def test_the_estimated_error_is_the_true_one_within_a_factor():
    nodes, fine = np.linspace(0, 1, 16), np.linspace(0, 1, 500)
    true = np.abs(Interpolator(nodes).matrix(fine) @ np.exp(3 * nodes) - np.exp(3 * fine)).max()
    assert 0.7 < MidpointErrors(nodes)(np.exp(3 * nodes), 0).max() / true < 1.4


def test_requests_of_any_shape_keep_the_order_of_the_axes():
    x = Axis(name="x", unit="", scale="linear", nodes=tuple(range(7)))
    y = Axis(name="y", unit="", scale="log", nodes=(1, 2, 4, 8))
    grid, values = Grid([x, y]), np.outer(x.values**2, np.log(y.values))
    for at_x in (None, 0.5, [0.5, 6], [[1.5, 2], [3, 4.5]]):
        for at_y in (None, 3, [1, 3, 8]):
            expected = np.multiply.outer(
                np.square(x.values if at_x is None else at_x),
                np.log(y.values if at_y is None else at_y),
            )
            found = grid.read(values, {"x": at_x, "y": at_y})
            np.testing.assert_allclose(found, expected, atol=1e-10, strict=True)
