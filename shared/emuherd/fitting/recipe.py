"""What a fit is given: an observable's computed values, and how to model them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from emuherd.arrays import Array, Arrays, Mask
from emuherd.errors import InputError
from emuherd.models import MODELS, ModelName, find_model
from emuherd.models.polynomial.legendre import HIGHEST_ORDER
from emuherd.observables import Axis, Observable
from emuherd.parameters import Point
from emuherd.prediction.parts import Part
from emuherd.schema import Name, Number, Record

_MAX_CELLS = 12
#: A training holds about ten copies of an observable's values at all points.
_MAX_VALUES = 200_000_000


class Method(Record):
    """The kind of model, the floor of its std and, for polynomials, their order and partition."""

    #: None fits every kind, and keeps the one that predicts left-out points best.
    model: ModelName | None = None
    order: Annotated[int, Field(strict=True, ge=1, le=HIGHEST_ORDER)] = HIGHEST_ORDER
    cuts: dict[Name, tuple[Number, ...]] = {}
    clusters: Annotated[int, Field(strict=True, ge=1, le=_MAX_CELLS)] = 1
    #: As a share of the error scale: roughness of the results that no training point shows.
    least_std: Annotated[Number, Field(ge=0, le=1)] = 0.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for option in ("order", "cuts", "clusters"):
            takers = [name for name, kind in MODELS.items() if option in kind.options]
            changed = getattr(self, option) != Method.model_fields[option].default
            if changed and not (self.model and option in find_model(self.model).options):
                raise ValueError(f'order, cuts and clusters go with model = "{takers[0]}"')
        if self.cuts and self.clusters > 1:
            raise ValueError("give cuts or clusters, not both")
        if np.prod([len(values) + 1 for values in self.cuts.values()]) > _MAX_CELLS:
            raise ValueError(f"the cuts make more than {_MAX_CELLS} cells")
        if any((np.diff(values) <= 0).any() for values in self.cuts.values()):
            raise ValueError("list each parameter's cuts in rising order")
        return self

    def candidates(self, points: int, inputs: int) -> list[str]:
        """The kinds of model to try."""
        if self.model:
            return [self.model]
        return [
            name
            for name, kind in MODELS.items()
            if points <= kind.most_points
            and (kind.spare_points is None or points >= inputs + kind.spare_points)
        ]

    def most_points(self, observable: Observable) -> int:
        """The most training points that a fit of this observable takes."""
        most = find_model(self.model or _largest_kind()).most_points
        return min(most, _MAX_VALUES // math.prod(observable.shape))

    def check_points(self, points: int, observable: Observable) -> None:
        """Raise InputError if there are too many: a fit never leaves training points unused."""
        if points > (most := self.most_points(observable)):
            wider = points <= Method().most_points(observable)
            way_out = f'set model = "{_largest_kind()}", or no model' if wider else "use fewer"
            raise InputError(
                f"{observable.name} would have {points:,} training points, and its fit takes at "
                f"most {most:,}; {way_out}."
            )


def _largest_kind() -> str:
    return max(MODELS, key=lambda name: MODELS[name].most_points)


@dataclass(frozen=True)
class Recipe:
    """How to fit one observable: its parts, and the kind of model for them."""

    parts: Sequence[Part]
    method: Method = field(default_factory=Method)
    #: Its predictor refuses points beyond the cloud that it was trained on.
    local: bool = False


@dataclass(frozen=True)
class Samples:
    """An observable's computed values, with a row for each point.

    Attributes
    ----------
    names : sequence of str
        Rows that are draws of a job's own parameters at one point all have its name.
    error_scales : Array
        What an error in each value is measured against.
    near_peak : Mask
        The points that were drawn around the likelihood's peak, and not over the box.
    parts : Arrays
        The values of each part by its name, if the observable is fitted as a sum.
    noise : Array or None
        If the values are noisy, draws of their fractional errors, along an extra last axis.
    """

    observable: Observable
    names: Sequence[str]
    points: Sequence[Point]
    values: Array
    error_scales: Array
    tiers: Array
    holdout: Mask
    near_peak: Mask
    parts: Arrays = field(default_factory=dict)
    noise: Array | None = None

    def distinct(self, chosen: Mask) -> int:
        """The number of named points among the chosen rows."""
        return len(set(compress(self.names, chosen)))

    def values_of(self, part: Part) -> Array:
        """The computed values of one part."""
        return self.parts.get(part.observable.name, self.values)

    def on(self, axes: tuple[Axis, ...]) -> "Samples":
        """The samples on these axes, whose first may be cut short. Then they have no parts."""
        if axes == self.observable.axes:
            return self
        kept = np.isin(self.observable.axes[0].nodes, axes[0].nodes)
        return replace(
            self,
            observable=Observable(**self.observable.model_dump() | {"axes": axes}),
            values=self.values[:, kept],
            parts={},
            error_scales=self.error_scales[:, kept],
            noise=None if self.noise is None else self.noise[:, kept],
        )

    def take(self, chosen: Mask) -> "Samples":
        """The samples at the chosen rows."""
        rows = np.flatnonzero(chosen).tolist()
        arrays = ("values", "error_scales", "tiers", "holdout", "near_peak")
        return replace(
            self,
            names=[self.names[row] for row in rows],
            points=[self.points[row] for row in rows],
            noise=None if self.noise is None else self.noise[rows],
            parts={name: values[rows] for name, values in self.parts.items()},
            **{name: getattr(self, name)[rows] for name in arrays},
        )
