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
    """A CMB spectrum's errors below ell = 30."""

    mean: float
    p99: float
    max: float


class Figures(Record):
    """Errors in percent of their scale, over every value of the stored grid at some points.

    Attributes
    ----------
    max_today : float or None
        The largest at z = 0, for an observable whose grid holds that.
    within_2_std : float or None
        The percentage of errors that two std hold, if they come with error bars.
    low_ell : LowEllFigures or None
        For a CMB spectrum. The other figures then leave those multipoles out.
    """

    models: int
    mean: float | None = None
    rms: float
    p99: float
    max: float
    worst_model: str
    max_today: float | None
    within_2_std: float | None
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
    """What more points would gain, and where they are wanted.

    Attributes
    ----------
    exponent : float or None
        From half of the points to all, errors fell as their number to minus this power.
    sides : dict of str to str
        Where std is largest in the box: 'high' or 'low' in a few parameters.
    times_typical : float
        How many times its median std is there.
    least_sure : dict of str to float
        The scanned point with the largest std.
    along : dict of str to float
        The place on the axes with the largest errors.
    """

    exponent: float | None
    sides: dict[str, str]
    times_typical: float
    least_sure: dict[str, float]
    along: dict[str, float]


class Summary(Record):
    """An observable's measured errors, as an emulator's provenance keeps them.

    Attributes
    ----------
    near_peak : Figures or None
        At the hold-out points within 25 of the likelihood's peak.
    corrected, uncorrected : Figures or None
        Against a correcting job's own hold-out runs: the emulator's, and the cheaper job's.
    """

    measure: Measure = "relative"
    holdout: Figures | None
    leave_one_out: Figures
    by_tier: tuple[TierFigures, ...]
    near_peak: Figures | None = None
    corrected: Figures | None = None
    uncorrected: Figures | None = None
    outlook: Outlook | None = None


@dataclass(frozen=True)
class Errors:
    """Errors over their scales, and the error bars claimed for them, with a row for each point."""

    names: Sequence[str]
    errors: Array
    stds: Array

    def __len__(self) -> int:
        return len(self.names)

    def figures(self, observable: Observable) -> Figures:
        sizes, low_ell = 100 * np.abs(self.errors), None
        ell = observable.axes[0].values if observable.measure == "cosmic" else None
        if ell is not None and ell[0] < LOW_ELL <= ell[-1]:
            low, sizes = np.split(sizes, [ell.searchsorted(LOW_ELL)], axis=1)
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
            models=len(set(self.names)),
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
    """All of an observable's measured errors.

    Attributes
    ----------
    by_tier : mapping of int to (int, Errors)
        For each tier, the number of training points so far, and the hold-out errors from those.
    corrected : (Errors, Errors) or None
        Against a correcting job's own hold-out runs: the emulator's, and the cheaper job's.
    ratio : Errors or None
        The left-out errors of the ratio to that job.
    """

    observable: Observable
    leave_one_out: Errors
    holdout: Errors
    by_tier: Mapping[int, tuple[int, Errors]]
    near_peak: Errors
    corrected: tuple[Errors, Errors | None] | None = None
    ratio: Errors | None = None
    outlook: Outlook | None = None

    @cached_property
    def summary(self) -> Summary:
        keys = {"mean", "rms", "p99", "max"}
        tiers = [
            TierFigures(
                tier=tier, models=models, **errors.figures(self.observable).model_dump(include=keys)
            )
            for tier, (models, errors) in self.by_tier.items()
        ]
        others = (self.holdout, self.near_peak, *(self.corrected or (None, None)))
        holdout, near_peak, corrected, uncorrected = (
            errors.figures(self.observable) if errors else None for errors in others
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
