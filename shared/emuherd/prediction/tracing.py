"""Evaluate a prediction's formula under JAX. Nothing else in emuherd needs JAX to be installed."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from emuherd.arrays import Values
from emuherd.errors import InputError
from emuherd.prediction.grid import as_axis_values
from emuherd.prediction.parameter_reader import Formula, ParameterReader

#: A batch is worked out so many points at a time, which bounds its memory and fits the cache.
_CHUNK = 40
#: The axes whose values are known while tracing: each one's name, shape and bytes.
_KnownAxes = tuple[tuple[str, tuple[int, ...], bytes], ...]


def any_traced(values: Iterable[Any]) -> bool:
    """Whether any is inside a transformation, such as `jit` or `grad`, and has no value yet."""
    return any(isinstance(value, jax.core.Tracer) for value in values)


def evaluate(
    reader: ParameterReader, formula: Formula, given: Values, axes: Values, by: tuple[str, ...]
) -> Any:
    """The formula's result or, by name, its derivatives. Outside the region they are NaN."""
    traced = {name: values for name, values in axes.items() if any_traced([values])}
    known = {n: as_axis_values(n, v) for n, v in axes.items() if n not in traced and v is not None}
    known_axes = tuple((name, values.shape, values.tobytes()) for name, values in known.items())
    return _compiled(reader, formula, known_axes, by)(_in_double(given), _in_double(traced))


def at_each_point(function: Callable[[Values], Any], given: Values) -> Any:
    """Apply a function of one point to these values, a chunk at a time if they are a batch."""
    given = _in_double(given)
    if not (arrays := {name: value for name, value in given.items() if value.ndim}):
        return function(given)

    def at_row(row: Values) -> Any:
        return function({**given, **row})

    count = len(next(iter(arrays.values())))
    if count <= _CHUNK:
        return jax.vmap(at_row)(arrays)
    # Chunks of one size are compiled once, so the last is filled up with its final point.
    size = -(-count // -(-count // _CHUNK))
    filled = {
        name: jnp.pad(value, (0, -count % size), mode="edge") for name, value in arrays.items()
    }
    return jax.tree.map(lambda whole: whole[:count], jax.lax.map(at_row, filled, batch_size=size))


@lru_cache(maxsize=128)
def _compiled(
    reader: ParameterReader, formula: Formula, known_axes: _KnownAxes, by: tuple[str, ...]
) -> Callable[[Values, Values], Any]:
    """Compiled, so that a call outside `jit` is quick too, and one inside is traced only once."""
    known = {name: np.frombuffer(data).reshape(shape) for name, shape, data in known_axes}

    def value(traced: Values, point: Values) -> Any:
        points, in_box = reader.points(point)
        inside = in_box & reader.space.meets_constraints(points)
        # A product, as a choice would give a derivative of 0 there, which looks like an answer.
        return formula(points, {**known, **traced}) * jnp.where(inside, 1.0, jnp.nan)

    def derivatives(traced: Values, point: Values) -> Any:
        variables = {name: point[name] for name in by}
        return jax.jacfwd(lambda moved: value(traced, {**point, **moved}))(variables)

    function = derivatives if by else value
    return jax.jit(lambda given, traced: at_each_point(partial(function, traced), given))


def _in_double(values: Values) -> dict[str, Any]:
    if jax.dtypes.canonicalize_dtype(float) != np.float64:
        raise InputError(
            "JAX is in single precision, whose rounding is larger than an emulator's std; call "
            "jax.config.update('jax_enable_x64', True) at the start of your program."
        )
    return {name: jnp.asarray(value, dtype=float) for name, value in values.items()}
