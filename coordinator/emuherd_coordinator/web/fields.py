"""The numbers that a page's boxes hold, which come from its address."""

import math
from dataclasses import dataclass, replace

from flask import request

from emuherd.errors import InputError
from emuherd.observables import Axis
from emuherd.parameters import ParameterSpace

_FEWEST_STEPS = 100


@dataclass(frozen=True)
class Field:
    """A number that the user may set. Its `text` is both what is shown and what is computed with.

    Attributes
    ----------
    key
        What the address calls it, such as "p.h" for a parameter and "a.z" for an axis.
    """

    key: str
    name: str
    label: str
    low: float
    high: float
    text: str = ""

    def value(self) -> float:
        """The number, or an InputError if the text is none."""
        if (value := _number(self.text)) is None:
            limits = f"{self.low:.6g} to {self.high:.6g}"
            raise InputError(f"Type a number for {self.name}, from {limits}.")
        return value

    @property
    def _decimals(self) -> int:
        return -math.floor(math.log10((self.high - self.low) / _FEWEST_STEPS) + 1e-9)

    def rounded(self, value: float) -> float:
        """The nearest value at which its slider stops."""
        return round(value, self._decimals) + 0.0  # Adding zero drops the sign of -0.

    @property
    def slider(self) -> dict[str, str]:
        """The attributes of a slider that stops only at round values inside the range."""
        step = 10.0**-self._decimals
        least, most = math.ceil(self.low / step - 1e-7), math.floor(self.high / step + 1e-7)
        stops = {"min": least * step, "max": most * step, "step": step}
        return {name: _text(self.rounded(stop)) for name, stop in stops.items()}

    def requested(self, default: float | None) -> "Field":
        """The field with the text that the address gives, under its key or its plain name."""
        text = request.args.get(self.key, request.args.get(self.name, _text(default)))
        return replace(self, text=_text(_number(text)) or text)  # A box can't show "+1" or "1.".


def parameter_fields(space: ParameterSpace, labels: dict[str, str]) -> list[Field]:
    """A field for each varied parameter itself, whatever its design coordinate."""
    return [
        Field(f"p.{name}", name, labels[name], low, high)
        for name, (low, high) in space.extents().items()
    ]


def axis_field(axis: Axis, prefix: str = "a") -> Field:
    """A field for one value along an axis."""
    return Field(f"{prefix}.{axis.name}", axis.name, axis.label, axis.nodes[0], axis.nodes[-1])


def held_fields(axes: tuple[Axis, ...]) -> list[Field]:
    """The value at which the request holds each axis but the first, or else its first node."""
    return [axis_field(axis).requested(axis.nodes[0]) for axis in axes[1:]]


def field_values(fields: list[Field]) -> dict[str, float]:
    """The fields' numbers by their names, or an InputError for the first that has none."""
    return {field.name: field.value() for field in fields}


def field_query(fields: list[Field]) -> dict[str, str]:
    """The part of an address that sets these fields as they are."""
    return {field.key: field.text for field in fields}


def _number(text: str) -> float | None:
    try:
        return value if math.isfinite(value := float(text)) else None
    except ValueError:
        return None


def _text(value: float | None) -> str:
    return "" if value is None else repr(value).removesuffix(".0")
