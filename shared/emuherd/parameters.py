"""Parameter spaces: a box, fixed values and constraints, and the map to the unit cube."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from emuherd.arrays import Array, Mask, Values
from emuherd.constraints import Constraint, quantity
from emuherd.errors import OutsideError, ParameterError
from emuherd.numerics.formulas import constant, join, namespace
from emuherd.numerics.points import Points, as_points
from emuherd.physics.coordinates import COORDINATES, Coordinate, CoordinateName
from emuherd.physics.names import unknown_parameter
from emuherd.schema import Interval, Name, Number, Record

Point = dict[str, float]

#: A point typed on the box's edge may land this far outside it, as a fraction of the range.
_EDGE = 1e-9
_MAX_DIMENSIONS = 14  # Beyond it, a box has too many corners to try.
_MAX_DISTANCES = 2**20  # From points to a support's points, in memory at once.


class Range(Record):
    """The range of one design coordinate: the parameter itself, unless `coordinate` is given."""

    range: Interval
    coordinate: CoordinateName | None = None

    @property
    def mapping(self) -> Coordinate | None:
        """How the coordinate follows from the parameters, if it isn't one itself."""
        return COORDINATES[self.coordinate] if self.coordinate else None


class Support(Record):
    """The part of a space that lies within a radius of some training points."""

    parameters: tuple[Name, ...]
    points: Annotated[tuple[tuple[float, ...], ...], Field(min_length=1, repr=False)]
    radius: float

    @cached_property
    def _points(self) -> Array:
        return np.array(self.points)

    def holds(self, varied: Sequence[str], coordinates: Array) -> Any:
        """Whether design coordinates, of all `varied` parameters along the last axis, lie in it."""
        places = coordinates[..., np.array([varied.index(name) for name in self.parameters])]
        if places.ndim > 1 and len(places) > (rows := max(_MAX_DISTANCES // self._points.size, 1)):
            blocks = np.split(coordinates, range(rows, len(places), rows))
            return np.concatenate([self.holds(varied, block) for block in blocks])
        offsets = places[..., None, :] - self._points
        return (offsets * offsets).sum(axis=-1).min(axis=-1) <= self.radius**2

    def __eq__(self, other: object) -> bool:
        """Compare the fields alone, and not the cached array."""
        return isinstance(other, Support) and self.model_dump() == other.model_dump()


class ParameterSpace(Record):
    """A box of parameters, less what its constraints and its gaps cut off.

    An emulator's `space` is its trained region.

    Attributes
    ----------
    varied : dict of str to Range
        Each varied parameter's ``range``, as (lowest, highest). If its ``coordinate`` is set, the
        range is of that design coordinate, such as ``(-w0-wa)^(1/4)`` for ``wa``.
    fixed : dict of str to float
        The parameters that have one value.
    constraints : dict of str to str
        Named linear inequalities, such as ``"w0 + wa < 0"``.
    supports : tuple of Support
        Where the training points leave holes, a point must lie in each of these.

    Examples
    --------
    >>> import emuherd
    >>> emuherd.load("mira-titan-linear").space.varied["h"].range
    (0.55, 0.85)
    """

    varied: Annotated[dict[Name, Range], Field(min_length=1, max_length=64)]
    fixed: dict[Name, Number] = {}
    constraints: dict[Name, Annotated[str, Field(max_length=6000)]] = {}
    supports: tuple[Support, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, span in self.varied.items():
            if name in self.fixed:
                raise ValueError(f"{name} is both varied and fixed")
            mapping = span.mapping
            if mapping and (
                name != mapping.parameter or mapping.partner not in self.names or span.range[0] <= 0
            ):
                raise ValueError(
                    f"the coordinate {span.coordinate} is for {mapping.parameter}, beside "
                    f"{mapping.partner}, with a range above 0"
                )
        for label, constraint in self._constraints.items():
            if missing := constraint.missing_parameters(self.names):
                raise ValueError(
                    f"the constraint '{label}' needs '{min(missing)}', which is no parameter"
                )
        for support in self.supports:
            lengths = {len(point) for point in support.points}
            if set(support.parameters) - self.varied.keys() or lengths != {len(support.parameters)}:
                raise ValueError("a support's points don't fit the varied parameters")
        return self

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The varied parameters, and then the fixed ones."""
        return (*self.varied, *self.fixed)

    @cached_property
    def _constraints(self) -> dict[str, Constraint]:
        return {label: Constraint.parse(text) for label, text in self.constraints.items()}

    @cached_property
    def _axes(self) -> list[tuple[str, Coordinate | None, float, float]]:
        return [
            (name, span.mapping, span.range[0], span.range[1] - span.range[0])
            for name, span in self.varied.items()
        ]

    def with_constraints(self, constraints: dict[str, str]) -> "ParameterSpace":
        return ParameterSpace(
            varied=self.varied, fixed=self.fixed, constraints=constraints, supports=self.supports
        )

    def with_supports(self, supports: Sequence[Support]) -> "ParameterSpace":
        return ParameterSpace(
            varied=self.varied, fixed=self.fixed, constraints=self.constraints, supports=supports
        )

    def joined(self, other: "ParameterSpace") -> "ParameterSpace":
        """This space, with the other's ranges and fixed values for the names that it lacks."""
        if set(other.names) <= set(self.names):
            return self  # Predictors with one space share their work at a point.
        varied = {name: span for name, span in other.varied.items() if name not in self.names}
        fixed = {name: value for name, value in other.fixed.items() if name not in self.names}
        return self._with(self.varied | varied, self.fixed | fixed)

    def only(self, names: Sequence[str]) -> "ParameterSpace":
        """These parameters alone, in this order. No constraint or gap may involve the others."""
        if tuple(names) == self.names:
            return self
        varied = {name: self.varied[name] for name in names if name in self.varied}
        return self._with(varied, {name: self.fixed[name] for name in names if name not in varied})

    def _with(self, varied: dict[str, Range], fixed: dict[str, float]) -> "ParameterSpace":
        return ParameterSpace(
            varied=varied, fixed=fixed, constraints=self.constraints, supports=self.supports
        )

    def extents(self) -> dict[str, tuple[float, float]]:
        """Each varied parameter's lowest and highest value, whatever its design coordinate."""
        corners = self.from_unit(np.array([[0.0], [1.0]]).repeat(len(self.varied), axis=1))
        return {
            name: (float(corners[name].min()), float(corners[name].max())) for name in self.varied
        }

    def binding_constraints(self) -> dict[str, str]:
        """The constraints that cut the box somewhere. The others would only slow predictions."""
        dimensions = len(self.varied)
        if dimensions > _MAX_DIMENSIONS:
            return dict(self.constraints)
        inside = np.random.default_rng(0).random((2000, dimensions))
        box = self.from_unit(np.vstack([list(product([0, 1], repeat=dimensions)), inside]))
        return {
            label: constraint.text
            for label, constraint in self._constraints.items()
            if not constraint.holds(box).all()
        }

    def to_unit(self, values: Values) -> list[Any]:
        """The design coordinates, each from 0 to 1 inside the box."""
        return [
            ((to.of_sum(values[to.partner] + values[name]) if to else values[name]) - low) / width
            for name, to, low, width in self._axes
        ]

    def coordinates(self, points: Points) -> Array:
        """The design coordinates as one array, of shape (*batch, varied parameters)."""
        unit = join(*self.to_unit(points))
        return unit if unit.shape[:-1] == points.batch else unit + np.zeros((*points.batch, 1))

    def from_unit(self, coordinates: Array) -> dict[str, Array]:
        """Every parameter's values at the rows of an (n, dimensions) array."""
        values = {name: np.full(len(coordinates), value) for name, value in self.fixed.items()}
        for (name, span), column in zip(self.varied.items(), coordinates.T, strict=True):
            values[name] = span.range[0] * (1 - column) + span.range[1] * column
        for name, mapping, _, _ in self._axes:
            if mapping:
                values[name] = mapping.to_sum(values[name]) - values[mapping.partner]
        return {name: values[name] for name in self.names}

    def allows(self, coordinates: Array) -> Mask:
        """Whether each row of design coordinates meets the constraints and lies in no hole."""
        allowed = self.meets_constraints(as_points(self.from_unit(coordinates)))
        return np.ones(len(coordinates), dtype=bool) & np.ravel(allowed)

    def draw(self, count: int, propose: Callable[[], Array]) -> Array:
        """The first `count` allowed rows from calls of `propose`, or as many as 200 calls give."""
        rows = np.zeros((0, len(self.varied)))
        for _ in range(200):
            if len(rows) < count:
                block = propose()
                rows = np.concatenate([rows, block[self.allows(block)]])
        return rows[:count]

    def sample(self, count: int, seed: int) -> list[Point]:
        """Random points, uniform in the design coordinates, inside the constraints."""
        generator = np.random.default_rng(seed)
        return self.points(self.draw(count, lambda: generator.random((count, len(self.varied)))))

    def points(self, coordinates: Array) -> list[Point]:
        """The point at each row of design coordinates."""
        rows = np.column_stack(list(self.from_unit(coordinates).values())).tolist()
        return [dict(zip(self.names, row, strict=True)) for row in rows]

    def check_names(self, names: Iterable[str]) -> None:
        """Raise ParameterError unless these are known, and include every varied parameter."""
        given = list(names)
        for name in given:
            if name not in self.names:
                raise ParameterError(unknown_parameter(name, self.names))
        if missing := [name for name in self.varied if name not in given]:
            raise ParameterError(
                f"No value for {', '.join(missing)}; give all of {', '.join(self.varied)}."
            )

    def check(self, values: Values) -> Point:
        """One point with its fixed values filled in, or an error that names what is wrong."""
        return dict(self.checked(values))

    def checked(self, values: Values) -> Points:
        """As `check`, but as formulas take it, and with the work of the constraints to share."""
        point = self._plainly_inside(values) or Points(self._in_box(values))
        for label, constraint in self._constraints.items():
            if not constraint.holds(point):
                given = ", ".join(f"{n} = {quantity(n, point):.10g}" for n in constraint.weights)
                raise OutsideError(
                    f"{given} breaks the constraint '{label}': {constraint.text}.", constraint.text
                )
        for support in self.supports:
            if not support.holds(self.names, point.once(self.coordinates)):
                given = ", ".join(f"{name} = {point[name]:.6g}" for name in support.parameters)
                raise OutsideError(
                    f"{given} lies in a hole between the training points; train on points there.",
                    "a hole between the training points",
                )
        return point

    def clipped(self, values: Values, batch: tuple[int, ...] = ()) -> tuple[Points, Any]:
        """The points moved into the box, with their fixed values, and whether each was in it.

        The values are scalars, in the sense of `emuherd.numerics.formulas`.
        """
        xp, point, inside = namespace(*values.values()), dict(self.fixed), True
        for name in self.fixed.keys() & values.keys():
            inside = inside & (abs(values[name] - point[name]) <= _EDGE * abs(point[name]))
        for name, low, high, _ in self._limits(point):
            point[name], value = values[name], constant(values[name])
            if isinstance(value, float) and isinstance(low, float) and low <= value <= high:
                continue
            shift = xp.minimum(xp.maximum(value, low), high) - value
            inside = inside & (abs(shift) <= _EDGE * (high - low))
            point[name] = values[name] + shift  # A point on a face keeps its derivatives.
        return Points(point, xp, batch), inside

    def meets_constraints(self, points: Points) -> Any:
        """Whether points in the box meet the constraints and lie in no hole."""
        allowed: Any = True
        for constraint in self._constraints.values():
            allowed = allowed & constraint.holds(points)
        for support in self.supports:
            near = support.holds(self.names, points.once(self.coordinates))
            allowed = allowed & (near[:, None] if near.ndim else near)
        return allowed

    def _limits(self, point: Values) -> Iterator[tuple[str, Any, Any, str]]:
        """Each parameter's limits, and words for what they depend on.

        Those of a coordinate come last, as they follow from its partner's value in `point`.
        """
        for name, span in self.varied.items():
            if not span.coordinate:
                yield name, *span.range, ""
        for name, span in self.varied.items():
            if mapping := span.mapping:
                partner = constant(point[mapping.partner])
                most, least = (mapping.to_sum(end) - partner for end in span.range)
                yield name, least, most, f" at this {mapping.partner}"

    def _plainly_inside(self, values: Values) -> Points | None:
        """A fast path for samplers: the point, if it is just the varied numbers, all in range."""
        try:
            unit = self.to_unit(values)
            if len(values) != len(unit) or not 0 <= min(unit) <= max(unit) <= 1:
                return None
        except (KeyError, TypeError, ValueError):
            return None
        point = Points(self.fixed)
        for name in self.varied:
            point[name] = float(values[name])
        point.shared[self.coordinates] = np.array(unit, dtype=float)
        return None if math.isnan(sum(unit)) else point

    def _in_box(self, values: Values) -> Point:
        """The point, or an error that names the first parameter which is wrong."""
        self.check_names(values.keys())
        point = dict(self.fixed)
        for name, value in values.items():
            point[name] = _finite(name, value)
        for name, value in self.fixed.items():
            if not math.isclose(point[name], value, rel_tol=_EDGE):
                raise ParameterError(
                    f"{name} = {point[name]:.10g} differs from its fixed value {value:.10g}; "
                    "give that, or none."
                )
        for name, low, high, where in self._limits(point):
            point[name] = _within(name, point[name], low, high, where)
        return point


def _finite(name: str, value: Any) -> float:
    try:
        if math.isfinite(value):
            return float(value)
    except TypeError:
        pass
    raise ParameterError(f"{name} = {value!r} is not a finite number.")


def _within(name: str, value: float, low: float, high: float, where: str = "") -> float:
    """The value if it is in range, or the edge if only rounding put it outside."""
    if low <= value <= high:
        return value
    if abs((edge := min(max(value, low), high)) - value) <= _EDGE * (high - low):
        return edge
    raise OutsideError(
        f"{name} = {value:.10g} is outside its range, {low:.10g} to {high:.10g}{where}.",
        f"the {'lowest' if value < low else 'highest'} {name}",
    )
