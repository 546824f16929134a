"""What is emulated: a quantity's name, unit and axes, and how its errors are measured."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from emuherd.arrays import Array
from emuherd.numerics.formulas import namespace
from emuherd.schema import Name, Record

Measure = Literal["relative", "cosmic", "absolute", "typical", "monopole"]
#: How a percentage of each is put into words.
MEASURES = {
    "relative": "%",
    "cosmic": "% of cosmic std",
    "absolute": "hundredths",
    "typical": "% of typical size",
    "monopole": "% of the monopole",
}

#: What an emulator says of its units: for emuherd's own jobs, and for others' results.
UNITS = "Mpc, 1/Mpc and solar masses, without h"
OWN_UNITS = "those of its results"


class Axis(Record):
    """One axis of an observable or a job's output, with the nodes at which it is stored.

    Attributes
    ----------
    name : str
        The keyword by which a predictor takes its values, such as ``"k"``.
    unit : str
        Empty if it has none.
    scale : {"linear", "log", "log1p"}
        The function of the axis in which values are interpolated and drawn.
    nodes : tuple of float
        From 2 to 100,000 rising values.

    Raises
    ------
    ValueError
        If the nodes don't rise, or the scale isn't defined at the first.

    Examples
    --------
    >>> from emuherd.jobs import Axis
    >>> Axis(name="k", unit="1/Mpc", scale="log", nodes=(0.01, 0.1, 1.0)).label
    'k [1/Mpc]'
    """

    name: Name
    unit: str
    scale: Literal["linear", "log", "log1p"]
    nodes: Annotated[tuple[float, ...], Field(min_length=2, max_length=100_000, repr=False)]

    @model_validator(mode="after")
    def _rising(self) -> Self:
        floor = {"linear": -np.inf, "log": 0, "log1p": -1}[self.scale]
        if any(low >= high for low, high in pairwise([floor, *self.nodes])):
            raise ValueError(f"the nodes of {self.name} must rise, from above {floor}")
        return self

    @property
    def values(self) -> Array:
        """The nodes as an array."""
        return np.array(self.nodes)

    @property
    def label(self) -> str:
        """The name with its unit, as on a plot."""
        return _labelled(self.name, self.unit)

    def within(self, low: float, high: float) -> "Axis":
        """The axis with only its nodes from `low` to `high`."""
        nodes = tuple(node for node in self.nodes if low <= node <= high)
        return Axis(name=self.name, unit=self.unit, scale=self.scale, nodes=nodes)

    def position(self, values: Array) -> Array:
        """The values in the axis's scale."""
        if self.scale == "linear":
            return values
        xp = namespace(values)
        return xp.log(values) if self.scale == "log" else xp.log1p(values)


class Observable(Record):
    """A quantity that is emulated.

    Attributes
    ----------
    name : str
        Letters, digits and underscores.
    description : str
        A phrase that says what it is.
    unit : str
        Empty if it has none.
    axes : tuple of Axis
        Empty for a single number.
    positive : bool
        A positive quantity is emulated and interpolated as its logarithm.
    measure : {"relative", "cosmic", "absolute", "typical", "monopole"}
        What its errors are measured against: its own value, the cosmic standard deviation of a CMB
        spectrum, 1, its rms over all points, or the monopole that goes with a higher multipole.

    Examples
    --------
    >>> import emuherd
    >>> emuherd.load("planck")["tt"].observable.shape
    (2999,)
    """

    name: Name
    description: str
    unit: str
    axes: tuple[Axis, ...] = ()
    positive: bool = True
    measure: Measure = "relative"

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of nodes along each axis."""
        return tuple(len(axis.nodes) for axis in self.axes)

    @property
    def label(self) -> str:
        """The name with its unit, as on a plot."""
        return _labelled(self.name, self.unit)


def _labelled(name: str, unit: str) -> str:
    return f"{name} [{unit}]" if unit else name


def error_scales(observable: Observable, values: Array, autos: Sequence[Array] = ()) -> Array:
    """What errors in these values are measured against. TE needs its `autos`, TT and EE."""
    if observable.measure == "monopole" and autos:
        return np.abs(autos[0])
    if observable.measure in ("typical", "monopole"):  # Each row is a point.
        return np.sqrt((values**2).sum(axis=0) / max(len(values), 1)) + 0 * values
    if observable.measure != "cosmic":
        return np.abs(values) if observable.measure == "relative" else np.ones_like(values)
    first, second = autos or (values, values)
    return np.sqrt((first * second + values**2) / (2 * observable.axes[0].values + 1))


def scaled_errors(errors: Array, scales: Array) -> Array:
    """Errors over their scales. Against a zero, such as a distance at z = 0, any counts as 1."""
    return errors / np.where(scales == 0, np.where(errors == 0, 1, np.abs(errors)), scales)
