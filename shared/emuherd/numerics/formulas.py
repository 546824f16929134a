"""The few array operations that formulas need beyond a namespace's own.

A formula is a pure function of arrays whose leading axis, if any, runs over a batch of points. A
quantity with one value for each point is a *scalar*: a number for one point, and a column of shape
(points, 1) for a batch. Either way it broadcasts against values along a last axis.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.numerics.duals import Dual

_NUMBERS = frozenset((float, int, np.float64))
_NUMPY = _NUMBERS | {np.ndarray, Dual, type(None)}
_PLAIN_ROWS = frozenset((tuple, np.ndarray))
#: Up to this many values, one call of `power` is quicker than several products.
_FEW = 40
_FEW_TERMS = 6
_EXPONENTS = np.arange(16.0)[:, None]


def namespace(*values: Any) -> Any:
    """JAX's functions if any of the values is JAX's, also in a list, and else `numpy`."""
    for value in values:
        if type(value) in _NUMPY:
            continue
        listed = isinstance(value, list | tuple) and namespace(*value) is not np
        if listed or type(value).__module__.startswith("jax"):
            from emuherd.numerics import jax_namespace

            return jax_namespace
    return np


def scalar(value: Any) -> Any:
    """A scalar from an array of shape () or (points,). Python's floats are quicker than NumPy's."""
    if getattr(value, "ndim", 0):
        return value[..., None]
    return float(value) if isinstance(value, float | np.ndarray) else value


def over_two_axes(value: Any) -> Any:
    """A scalar that broadcasts against values along two last axes."""
    return value[..., None] if getattr(value, "ndim", 0) else value


def split(values: Array) -> list[Any]:
    """The scalars along the last axis."""
    if type(values) is np.ndarray and values.ndim == 1:
        return values.tolist()
    return [scalar(values[..., index]) for index in range(values.shape[-1])]


def join(*pieces: Any) -> Array:
    """Scalars and rows side by side along the last axis. Any that is a batch's makes all so."""
    if _NUMBERS.issuperset(map(type, pieces)):
        return np.array(pieces, dtype=float)
    arrays: list[Any] = []
    xp, batch = np, ()
    for piece in pieces:
        if type(piece) in _NUMBERS:
            arrays.append((piece,))
            continue
        xp = xp if type(piece) is np.ndarray else namespace(piece, *pieces)
        arrays.append(piece if piece.ndim else piece[None])
        batch = piece.shape[:-1] or batch
    if batch or not _PLAIN_ROWS.issuperset(map(type, arrays)):
        for place, row in enumerate(arrays):
            row = np.array(row) if type(row) is tuple else row
            arrays[place] = (
                row if row.ndim > len(batch) else xp.broadcast_to(row, (*batch, row.size))
            )
    return xp.concatenate(arrays, axis=-1)


def rows(*pieces: Array) -> Array:
    """Rows of one length, one under another along a new second-last axis."""
    if all(type(piece) is np.ndarray and piece.ndim == 1 for piece in pieces):
        return np.array(pieces)
    joined = join(*pieces)
    return joined.reshape(*joined.shape[:-1], len(pieces), -1)


def powers(x: Any, count: int) -> Any:
    """x^0 to x^(count - 1), along a new first axis."""
    if type(x) is np.ndarray and x.ndim == 1 and len(x) <= _FEW:
        return x ** _EXPONENTS[:count]
    if isinstance(x, Dual):
        values, orders = powers(x.value, count), _EXPONENTS[:count].reshape(-1, *(1,) * x.ndim)
        return Dual(values, x.slopes[:, None] * (orders * values[np.arange(-1, count - 1)]))
    terms = [np.ones(x.shape), x]
    while len(terms) < count:
        terms.append(terms[-1] * x)
    return namespace(x).concatenate(terms[:count]).reshape(count, *x.shape)


def take(table: Array, indices: Any, axis: int = -1) -> Array:
    """Entries along one axis, at indices that are known to be in range and may be traced."""
    if type(indices) is not np.ndarray:
        table = namespace(indices).asarray(table) if type(table) is np.ndarray else table
    return table.take(indices, axis, None, "clip")


def sin_and_cos(x: Array) -> tuple[Array, Array]:
    """Both from one tangent, which NumPy vectorises, as it does neither of them."""
    if (xp := namespace(x)) is not np:
        return xp.sin(x), xp.sin(x + np.pi / 2)
    tangent = np.tan(0.5 * x)
    factor = 2.0 / (1.0 + tangent * tangent)
    return factor * tangent, factor - 1.0


def transposed(values: Array) -> Array:
    """With its last two axes swapped.

    XLA would work the values out in the new order, several times more slowly. It fuses nothing
    across a matrix product, so each point's values are first multiplied by an identity of its own.
    """
    if namespace(values) is not np:
        values = (np.eye(values.shape[-2]) + 0 * values[..., :1, :1]) @ values
    return values.swapaxes(-1, -2)


def dot(matrix: Array, values: Array) -> Array:
    """A constant matrix times values. On small arrays NumPy's method is twice as quick as `@`."""
    return matrix.dot(values) if type(values) is np.ndarray else matrix @ values


def sum_along(terms: Array, axis: int) -> Array:
    """The sum along an axis. NumPy's method goes through Python, and XLA's is slow for few."""
    if type(terms) is np.ndarray:
        return np.add.reduce(terms, axis)
    if isinstance(terms, Dual) or terms.shape[axis] > _FEW_TERMS:
        return terms.sum(axis)
    return reduce(operator.add, namespace(terms).unstack(terms, axis=axis))


def product(factors: Array, axis: int) -> Array:
    """The product along an axis, without the Python in NumPy's method."""
    return np.multiply.reduce(factors, axis) if type(factors) is np.ndarray else factors.prod(axis)


def root_of(variance: Array) -> Array:
    """The square root, with a derivative of 0 and not NaN where a value is exact."""
    if (xp := namespace(variance)) is np:
        return np.sqrt(variance)
    return xp.sqrt(xp.where(variance == 0, 1, variance)) * (variance != 0)


def constant(value: Any) -> Any:
    """The value, with no derivative."""
    if isinstance(value, Dual):
        return value.value
    if namespace(value) is np:
        return value
    from jax.lax import stop_gradient

    return stop_gradient(value)


def known_zero(value: Any) -> bool:
    """Whether a term that it multiplies may be skipped. Under JAX none may."""
    return namespace(value) is np and not np.count_nonzero(constant(value))


def find_root(
    newton: Callable[[Any], tuple[Any, Any]],
    residual: Callable[[Any], Any],
    start: Any,
    tolerance: float,
    most_steps: int,
) -> Any:
    """The scalar at which `residual` is zero. `newton` gives the next trial, and its step's size.

    JAX differentiates the residual at the root, and not the steps that led there.
    """
    root, step = newton(start)
    if (xp := namespace(root)) is np:
        for _ in range(most_steps - 1):
            if not np.count_nonzero(abs(constant(step)) >= tolerance):
                break
            root, step = newton(root)
        return root
    from jax import lax

    def unfinished(state: tuple[Any, Any, Any]) -> Any:
        return (abs(state[1]) >= tolerance) & (state[2] < most_steps)

    def solve(_: Any, trial: Any) -> Any:
        first = trial, xp.asarray(np.inf), 1
        return lax.while_loop(unfinished, lambda state: (*newton(state[0]), state[2] + 1), first)[0]

    return lax.custom_root(residual, constant(root), solve, lambda linear, y: y / linear(1.0))
