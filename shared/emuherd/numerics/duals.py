"""Exact derivatives of a formula under NumPy, by carrying them forward beside each value.

A complex step does the same with less code, but complex logarithms and exponentials cost ten times
the real ones. It supports the common operations, and refuses the rest by name.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError

_Partial = Callable[..., Any]
#: Each function's operator, and its derivative by each operand, from the operands and the result.
#: A derivative of 1 is None, as it needs no product.
_BINARY: dict[Any, tuple[str, _Partial | None, _Partial | None]] = {
    np.add: ("add", None, None),
    np.subtract: ("sub", None, lambda x, y, _: -1.0),
    np.multiply: ("mul", lambda x, y, _: y, lambda x, y, _: x),
    np.divide: ("truediv", lambda x, y, _: 1 / y, lambda x, y, out: -out / y),
    np.power: ("pow", lambda x, y, _: y * x ** (y - 1), lambda x, y, out: out * np.log(x)),
    np.minimum: ("", lambda x, y, _: x <= y, lambda x, y, _: x > y),
    np.maximum: ("", lambda x, y, _: x >= y, lambda x, y, _: x < y),
}
_UNARY: dict[Any, _Partial] = {
    np.exp: lambda x, out: out,
    np.log: lambda x, _: 1 / x,
    np.log1p: lambda x, _: 1 / (1 + x),
    np.log10: lambda x, _: 1 / (np.log(10) * x),
    np.sqrt: lambda x, out: 0.5 / out,
    np.sin: lambda x, _: np.cos(x),
    np.cos: lambda x, _: -np.sin(x),
    np.expm1: lambda x, out: out + 1,
    np.square: lambda x, _: 2 * x,
    np.negative: lambda x, _: -1.0,
    np.absolute: lambda x, _: np.sign(x),
    np.tan: lambda x, out: 1 + out * out,
    np.tanh: lambda x, out: 1 - out * out,
}


class Dual:
    """An array with its derivatives, `slopes`, by several parameters along an extra first axis."""

    __slots__ = ("slopes", "value")

    def __init__(self, value: Any, slopes: Array) -> None:
        self.value = value
        if slopes.shape[1:] != value.shape:
            slopes = slopes + np.zeros(value.shape)
        self.slopes = slopes

    shape = property(operator.attrgetter("value.shape"))
    ndim = property(operator.attrgetter("value.ndim"))
    size = property(operator.attrgetter("value.size"))
    T = property(lambda self: self.swapaxes(0, -1) if self.ndim > 1 else self)

    def __getitem__(self, index: Any) -> "Dual":
        index = index if isinstance(index, tuple) else (index,)
        return Dual(self.value[index], self.slopes[:, *index])

    def reshape(self, *shape: Any) -> "Dual":
        value = self.value.reshape(*shape)
        return Dual(value, self.slopes.reshape(len(self.slopes), *value.shape))

    def swapaxes(self, one: int, other: int) -> "Dual":
        return self._linear(lambda array: array.swapaxes(self._back(one), self._back(other)))

    def take(self, indices: Any, axis: int, out: None, mode: Any) -> "Dual":
        axis = self._back(axis)
        return Dual(
            self.value.take(indices, axis, None, mode), self.slopes.take(indices, axis, None, mode)
        )

    def sum(self, axis: int, keepdims: bool = False) -> "Dual":
        return self._linear(lambda array: array.sum(self._back(axis), keepdims=keepdims))

    def prod(self, axis: int) -> "Dual":
        before = (slice(None),) * (axis % self.ndim)
        value, slopes = self.value[*before, 0], self.slopes[:, *before, 0]
        for place in range(1, self.shape[axis]):
            factor = self.value[*before, place]
            value, slopes = value * factor, slopes * factor + value * self.slopes[:, *before, place]
        return Dual(value, slopes)

    def mean(self, axis: int, keepdims: bool = False) -> "Dual":
        return self._linear(lambda array: array.mean(self._back(axis), keepdims=keepdims))

    def __neg__(self) -> "Dual":
        return self._linear(operator.neg)

    def __pos__(self) -> "Dual":
        return self

    def __abs__(self) -> "Dual":
        return self.__array_ufunc__(np.absolute, "__call__", self)

    def __lt__(self, other: Any) -> Any:
        return self.value < _value(other)

    def __gt__(self, other: Any) -> Any:
        return self.value > _value(other)

    def __le__(self, other: Any) -> Any:
        return self.value <= _value(other)

    def __ge__(self, other: Any) -> Any:
        return self.value >= _value(other)

    def __matmul__(self, other: Any) -> "Dual":
        return _matrix_product(self, other)

    dot = __matmul__

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise _unsupported(f"{ufunc.__name__} in place, or along an axis")
        if ufunc in _UNARY:
            out = ufunc(self.value)
            return Dual(out, self.slopes * _UNARY[ufunc](self.value, out))
        if ufunc in _OPERATIONS:
            return _OPERATIONS[ufunc](*operands)
        if ufunc in (np.less, np.greater, np.less_equal, np.greater_equal):
            return ufunc(*map(_value, operands))
        raise _unsupported(ufunc.__name__)

    def __array_function__(self, function: Any, _: Any, args: Any, keywords: Any) -> Any:
        if function in (np.concatenate, np.stack):
            values = [_value(x) for x in args[0]]
            slopes = [
                x.slopes if type(x) is Dual else np.zeros((len(self.slopes), *x.shape))
                for x in args[0]
            ]
            axis = args[1] if args[1:] else keywords.get("axis", 0)
            return Dual(function(values, axis), function(slopes, axis + (axis >= 0)))
        if function is np.broadcast_to:
            return Dual(function(self.value, args[1]), self._aligned(len(args[1])))
        if function is np.take_along_axis and args[2:] == (-1,):
            return Dual(function(self.value, args[1], -1), function(self.slopes, args[1][None], -1))
        if (
            function is np.einsum
            and [type(x) for x in args[1:]] == [np.ndarray, Dual]
            and ",..." in args[0]
        ):
            return self._linear(lambda array: function(*args[:2], array))
        if function is np.linalg.solve:
            matrix, right = map(_value, args)
            solution = (inverse := np.linalg.inv(matrix)) @ right
            return Dual(solution, inverse @ (args[1] - args[0] @ solution).slopes)
        if function is np.where:
            value = np.where(args[0], *map(_value, args[1:]))
            choices = (x._aligned(value.ndim) if type(x) is Dual else 0.0 for x in args[1:])
            return Dual(value, np.where(args[0], *choices))
        if function in (np.sum, np.mean, np.prod, np.reshape, np.swapaxes):
            return getattr(self, function.__name__)(*args[1:], **keywords)
        raise _unsupported(function.__name__)

    def _linear(self, function: Callable[[Any], Any]) -> "Dual":
        return Dual(function(self.value), function(self.slopes))

    def _back(self, axis: int) -> int:
        """The axis counted from the end, where it is the same for the values and their slopes."""
        return axis - self.ndim if axis >= 0 else axis

    def _aligned(self, ndim: int) -> Array:
        """The slopes, ready to broadcast against values with so many axes."""
        missing = ndim - self.value.ndim
        return self.slopes[:, *(None,) * missing] if missing else self.slopes


def _value(operand: Any) -> Any:
    return operand.value if type(operand) is Dual else operand


def _unsupported(name: str) -> InputError:
    return InputError(
        f"jacobian can't differentiate numpy.{name}; write the formula without it, or use JAX."
    )


def _matrix_product(left: Any, right: Any) -> Dual:
    x, y = _value(left), _value(right)
    out = x @ y
    if type(right) is not Dual and y.ndim <= 2:
        return Dual(out, left.slopes @ y)
    left = left[None] if left.ndim == 1 else left
    right = right[:, None] if right.ndim == 1 else right
    ndim = max(left.ndim, right.ndim)
    if type(right) is not Dual:
        slopes = left._aligned(ndim) @ right
    elif type(left) is not Dual:
        slopes = left @ right._aligned(ndim)
    else:
        slopes = left._aligned(ndim) @ right.value + left.value @ right._aligned(ndim)
    return Dual(out, slopes.reshape(-1, *out.shape))


def _operation(function: Any, by_x: _Partial | None, by_y: _Partial | None) -> Callable[..., Dual]:
    def apply(left: Any, right: Any) -> Dual:
        x = left.value if type(left) is Dual else left
        y = right.value if type(right) is Dual else right
        out, slopes = function(x, y), None
        if x is not left:
            slopes = left._aligned(out.ndim)
            slopes = slopes * by_x(x, y, out) if by_x else slopes
        if y is not right:
            term = right._aligned(out.ndim)
            term = term * by_y(x, y, out) if by_y else term
            slopes = term if slopes is None else slopes + term
        return Dual(out, slopes)  # type: ignore[arg-type]

    return apply


_OPERATIONS: dict[Any, Callable[..., Dual]] = {np.matmul: _matrix_product}
for _ufunc, (_name, _by_x, _by_y) in _BINARY.items():
    # On single numbers an operator is ten times as quick as its ufunc.
    _OPERATIONS[_ufunc] = _apply = _operation(getattr(operator, _name, _ufunc), _by_x, _by_y)
    if _name:
        setattr(Dual, f"__{_name}__", _apply)
        setattr(Dual, f"__r{_name}__", lambda self, other, apply=_apply: apply(other, self))


def seeded(values: Sequence[Any]) -> list[Dual]:
    """The values as independent variables: each has a slope of 1 by itself, and 0 by the others."""
    if all(isinstance(value, float) for value in values):
        return list(map(Dual, map(np.float64, values), np.eye(len(values))))
    arrays = [np.asarray(value, dtype=float)[()] for value in values]
    return [
        Dual(x, row.reshape(-1, *(1,) * x.ndim))
        for x, row in zip(arrays, np.eye(len(values)), strict=True)
    ]
