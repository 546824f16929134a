import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emuherd.numerics import jax_namespace
from emuherd.numerics.duals import seeded
from emuherd.numerics.formulas import join, powers, rows


def test_jaxs_sine_is_exact_to_rounding():
    x = np.append(np.linspace(-700, 700, 100_001), np.geomspace(1e-8, 1, 50))
    with jax.enable_x64(True):
        assert (np.abs(jax.jit(jax_namespace.sin)(x) - np.sin(x)) <= 5e-16 * np.abs(x)).all()


def test_jaxs_logarithm_is_exact_to_rounding():
    x = np.append(np.geomspace(1e-300, 1e300, 100_001), np.linspace(0.5, 2, 10_001))
    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.jit(jax_namespace.log)(x), np.log(x), rtol=1e-15)
        assert np.isnan(jax_namespace.log(np.array([-1, np.nan]))).all()


def mixture(a, b):
    """Every operation that derivatives are carried through, for one point or a batch."""
    x = np.array([0.3, 0.7, 1.1])
    row = np.exp(a * x) / (b + x) ** a - np.log1p(b) * np.sqrt(x + a) + 2.0**b - abs(-a)
    row = (
        np.maximum(row, np.tanh(b) - 9)
        + np.minimum(np.log10(a), 9)
        + np.sin(np.tan(a / 2) * np.log(a) * x)
    )
    pair = np.stack([np.cos(row), np.square(np.abs(row))], axis=-1)
    row = np.where(row > 1e9, 1 / x, np.expm1(np.negative(np.sum(pair, axis=-1)))) + pair.mean(
        axis=-1
    )
    matrix = rows(row, 1 / (2 + row * row), x - b) + 20 * np.eye(3)
    solved = np.linalg.solve(matrix, matrix.swapaxes(-1, -2) @ matrix @ np.diag(x))
    return join(solved.prod(axis=-1), powers(row, 3).sum(axis=0), a).dot(np.arange(7.0))


@given(st.floats(0.2, 1.5), st.floats(0.2, 1.5), st.booleans())
def test_carried_derivatives_are_the_differences(a, b, batch):
    a, b = (np.array([[a], [b]]), np.array([[b], [1.0]])) if batch else (a, b)
    by_a = (mixture(a + 1e-6, b) - mixture(a - 1e-6, b)) / 2e-6
    by_b = (mixture(a, b + 1e-6) - mixture(a, b - 1e-6)) / 2e-6
    carried = mixture(*seeded([a, b]))
    np.testing.assert_allclose(carried.value, mixture(a, b), rtol=1e-12)
    np.testing.assert_allclose(carried.slopes, [by_a, by_b], rtol=1e-5, atol=1e-5)


def test_an_operation_that_carries_no_derivative_is_refused_by_name():
    [x] = seeded([np.ones(3)])
    for function in (np.arcsinh, np.cumsum):
        with pytest.raises(ValueError, match=f"can't differentiate numpy.{function.__name__}"):
            function(x)
