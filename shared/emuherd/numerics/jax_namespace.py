"""`jax.numpy`, as formulas see it: with a sine and a logarithm that XLA can vectorise.

XLA's own take one number at a time in double precision, and so does any loop that holds them.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

# Series in the square of their argument, highest term first. Both are exact to rounding.
_SINE_SERIES = [(-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(11))]
_ARTANH_SERIES = [2 / (2 * n + 1) for n in reversed(range(11))]
_MANTISSA_BITS = 52
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD


def __getattr__(name: str) -> Any:
    return getattr(jnp, name)


def sin(x: Any) -> Any:
    """The sine, from its series within a quarter turn of a multiple of pi."""
    half_turns = jnp.round(lax.stop_gradient(x) / math.pi)
    sign = 1 - 2 * (half_turns - 2 * jnp.floor(half_turns / 2))
    return _odd_series(_SINE_SERIES, sign * (x - math.pi * half_turns))


@jax.custom_jvp
def log(x: Any) -> Any:
    """The logarithm, as n ln 2 + 2 artanh((m - 1) / (m + 1)) for x = m 2^n."""
    bits = lax.bitcast_convert_type(jnp.asarray(x, dtype=float), jnp.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> _MANTISSA_BITS
    mantissa = lax.bitcast_convert_type(bits - (exponent << _MANTISSA_BITS), jnp.float64)
    value = exponent * math.log(2) + _odd_series(_ARTANH_SERIES, (mantissa - 1) / (mantissa + 1))
    return jnp.where(x > 0, value, jnp.nan)


log.defjvp(lambda x, change: (log(x[0]), change[0] / x[0]))


def _odd_series(terms: Sequence[float], x: Any) -> Any:
    square = x * x
    return x * reduce(lambda total, term: total * square + term, terms)
