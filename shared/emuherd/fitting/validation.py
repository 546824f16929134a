"""How far an emulator is from the truth, as arrays to draw and as figures to quote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emuherd.arrays import Array
from emuherd.observables import Measure, Observable
from emuherd.physics.axes import LOW_ELL, axis_physics
from emuherd.schema import Record


class LowEllFigures(Record):
    mean: float
    p99: float
    max: float


class Figures(Record):
    """Errors in percent of the observable's measure, over every value of the stored grid."""

    models: int
    mean: float | None = None
    rms: float
    p99: float
    max: float
    worst_model: str
    #: The largest at z = 0, for an observable whose grid holds it.
    max_today: float | None
    #: None for errors that come with no error bar.
    within_2_std: float | None
    #: For a CMB spectrum. The figures above leave these multipoles out.
    low_ell: LowEllFigures | None = None


class TierFigures(Record):
    """The hold-out error of an emulator trained on the tiers up to this one."""

    tier: int
    models: int
    mean: float | None = None
    rms: float
    p99: float | None = None
    max: float


class Outlook(Record):
    #: Errors fell as the number of points to minus this power, from half of them to all.
    exponent: float | None
    #: Where `std` is largest in the box: 'high' or 'low' in a few parameters, and by how much.
    sides: dict[str, str]
    times_typical: float
    least_sure: dict[str, float]
    #: The place on its axes with the largest errors.
    along: dict[str, float]


class Summary(Record):
    measure: Measure = "relative"
    holdout: Figures | None
    leave_one_out: Figures
    by_tier: tuple[TierFigures, ...]
    #: At hold-out points within 25 of the likelihood's peak.
    near_peak: Figures | None = None
    #: Against a correcting job's own hold-out runs: the emulator, and the cheaper job itself.
    corrected: Figures | None = None
    uncorrected: Figures | None = None
    outlook: Outlook | None = None


@dataclass(frozen=True)
class Errors:
    """Errors in yardsticks, and the error bars claimed for them, one row a point."""

    names: Sequence[str]
    errors: Array
    stds: Array

    def __len__(self) -> int:
        return len(self.names)

    def figures(self, observable: Observable) -> Figures:
        sizes, low_ell = 100 * np.abs(self.errors), None
        if observable.measure == "cosmic":
            low, sizes = np.split(sizes, [observable.axes[0].values.searchsorted(LOW_ELL)], axis=1)
            low_ell = LowEllFigures(mean=low.mean(), p99=np.quantile(low, 0.99), max=low.max())
        claimed = self.errors != 0  # An exact value, as a distance at z = 0, tests no error bar.
        covered = np.abs(self.errors[claimed]) <= 2 * self.stds[claimed]
        within = 100 * float(covered.mean()) if covered.size else 100.0
        today = [
            float(sizes.take(0, axis=1 + place).max())
            for place, axis in enumerate(observable.axes)
            if axis.nodes[0] == axis_physics(axis.name).today
        ]
        return Figures(
            models=len(self),
            mean=float(sizes.mean()),
            rms=float(np.sqrt((sizes**2).mean())),
            p99=float(np.quantile(sizes, 0.99)),
            max=float(sizes.max()),
            worst_model=self.names[sizes.reshape(len(self), -1).max(axis=1).argmax()],
            max_today=today[0] if today else None,
            within_2_std=None if np.isnan(self.stds).any() else within,
            low_ell=low_ell,
        )


@dataclass(frozen=True)
class Validation:
    observable: Observable
    leave_one_out: Errors
    holdout: Errors
    #: For each tier, the number of training points so far and the hold-out errors from those.
    by_tier: Mapping[int, tuple[int, Errors]]
    near_peak: Errors
    #: The emulator's errors against a correcting job's own hold-out runs, and the cheaper job's.
    corrected: tuple[Errors, Errors] | None = None
    #: The left-out errors of the ratio to that job.
    ratio: Errors | None = None
    outlook: Outlook | None = None

    @cached_property
    def summary(self) -> Summary:
        tiers = []
        for tier, (models, errors) in self.by_tier.items():
            found = errors.figures(self.observable).model_dump(
                include={"mean", "rms", "p99", "max"}
            )
            tiers.append(TierFigures(tier=tier, models=models, **found))
        others = (self.holdout, self.near_peak, *(self.corrected or (None, None)))
        holdout, near_peak, corrected, uncorrected = (
            each.figures(self.observable) if each else None for each in others
        )
        return Summary(
            measure=self.observable.measure,
            holdout=holdout,
            leave_one_out=self.leave_one_out.figures(self.observable),
            by_tier=tuple(tiers),
            near_peak=near_peak,
            corrected=corrected,
            uncorrected=uncorrected,
            outlook=self.outlook,
        )
