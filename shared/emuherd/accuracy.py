"""How far an emulator is from the truth, as arrays to draw and as figures to quote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd.observables import Observable
from emuherd.schema import Record


class Figures(Record):
    """Relative errors in percent, over every value of the stored grid."""

    models: int
    rms: float
    p99: float
    max: float
    worst_model: str
    #: The largest at z = 0, for an observable whose grid holds it.
    max_today: float | None
    within_2_std: float


class TierFigures(Record):
    """The hold-out error of an emulator trained on the tiers up to this one."""

    tier: int
    models: int
    rms: float
    max: float


class Summary(Record):
    holdout: Figures | None
    leave_one_out: Figures
    by_tier: tuple[TierFigures, ...]


@dataclass(frozen=True)
class Errors:
    """Relative errors, and the error bars claimed for them, one row a point."""

    names: Sequence[str]
    errors: Array
    stds: Array

    def __len__(self) -> int:
        return len(self.names)

    def figures(self, observable: Observable) -> Figures:
        sizes = 100 * np.abs(self.errors)
        claimed = self.errors != 0  # An exact value, as a distance at z = 0, tests no error bar.
        covered = np.abs(self.errors[claimed]) <= 2 * self.stds[claimed]
        today = [
            float(sizes.take(0, axis=1 + place).max())
            for place, axis in enumerate(observable.axes)
            if axis.name == "z" and axis.nodes[0] == 0
        ]
        return Figures(
            models=len(self),
            rms=float(np.sqrt((sizes**2).mean())),
            p99=float(np.quantile(sizes, 0.99)),
            max=float(sizes.max()),
            worst_model=self.names[sizes.reshape(len(self), -1).max(axis=1).argmax()],
            max_today=today[0] if today else None,
            within_2_std=100 * float(covered.mean()) if covered.size else 100.0,
        )


@dataclass(frozen=True)
class Validation:
    observable: Observable
    leave_one_out: Errors
    holdout: Errors
    #: For each tier, the number of training points so far and the hold-out errors from those.
    by_tier: Mapping[int, tuple[int, Errors]]

    def summary(self) -> Summary:
        tiers = []
        for tier, (models, errors) in self.by_tier.items():
            figures = errors.figures(self.observable)
            tiers.append(TierFigures(tier=tier, models=models, rms=figures.rms, max=figures.max))
        return Summary(
            holdout=self.holdout.figures(self.observable) if self.holdout else None,
            leave_one_out=self.leave_one_out.figures(self.observable),
            by_tier=tuple(tiers),
        )
