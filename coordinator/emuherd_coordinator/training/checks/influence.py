"""How far a wrong result at one training point could move an emulator's predictions."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from emuherd.arrays import Array
from emuherd.fitting.fit import Fit, errors_at
from emuherd.fitting.part_fit import NEGLIGIBLE_ERROR
from emuherd.fitting.validation import Errors
from emuherd.models.error_bars import MEDIAN_TO_STD
from emuherd.observables import scaled_errors

#: An honest result's influence is taken to be within this many of its standard deviations.
_SIGMAS = 2
#: Influence is measured at the point itself. A fit may carry it this much further towards a corner.
_AT_CORNERS = 1.5
#: A std counts as at least this share of an error that nobody would notice. Below that lies
#: rounding, by which honest machines differ too.
_SMALLEST_STD = 0.1
_POINTS_FOR_TYPICAL = 100


class Influence:
    """A result's influence: the prediction at its point, less the one that the others give there.

    In regression this is known as DFFIT. A forgery moves predictions by its own influence, less the
    influence that the honest result would have had. The first is measured. The second is unknown,
    but its variance is what the point takes off the prediction's: the leave-one-out variance less
    the emulator's own. So a point of high leverage can hide a large shift, even if its result is
    just what the others predict.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._left_out = fit.validation.leave_one_out
        self._places, self._rows = map(_rows_by_name, (self._left_out.names, fit.samples.names))
        self.smallest_std = _SMALLEST_STD * NEGLIGIBLE_ERROR[fit.samples.observable.measure]

    def hidden_shift(self, point: str) -> float:
        """The most, in stds, by which the point's result may have moved any prediction."""
        return float(self._hidden_shifts(point).max())

    def shift_by(self, point: str, spread: Array, *, paired: bool) -> float:
        """The same, if each of the point's values is known to be within `spread` of the truth.

        `spread` has a first axis over the draws of its job's own parameters, or else of length 1.
        A point that is `paired` with a correcting run bends all the others, so that the
        leave-one-out errors set no bound.
        """
        _, std = self._influence_and_std(point)
        scales, drawn = (
            self._fit.samples.error_scales[self._rows[point]],
            min(len(spread), len(std)),
        )
        shifts = scaled_errors(spread[:drawn], scales[:drawn]) / std[:drawn]
        bounded = _AT_CORNERS * shifts if paired else np.minimum(shifts, self._hidden_shifts(point))
        return float(bounded.max())

    def _hidden_shifts(self, point: str) -> Array:
        if point not in self._places:  # It is held out.
            return np.zeros(())
        influence, std = self._influence_and_std(point)
        left_out_std = self._deflation * self._left_out.stds[self._places[point]]
        gained = np.maximum(left_out_std**2 - std**2, 0)
        honest = np.maximum(np.sqrt(gained), self._typical_influence * std)
        return _AT_CORNERS * (np.abs(influence) + _SIGMAS * honest) / std

    def _influence_and_std(self, name: str) -> tuple[Array, Array]:
        """A point's influence and the emulator's std there, both in units of the error scale."""
        place = self._places[name]
        influence = self._in_sample.errors[place] - self._left_out.errors[place]
        return influence, np.maximum(
            self._deflation * self._in_sample.stds[place], self.smallest_std
        )

    @cached_property
    def _in_sample(self) -> Errors:
        """The emulator's errors at its own training points."""
        samples = self._fit.samples
        return errors_at(self._fit.predictor, samples.take(~samples.holdout))

    @cached_property
    def _deflation(self) -> Array:
        """The factor that shrinks stds to fit most errors, lest a forgery hide in wider ones."""
        ratios = scaled_errors(np.abs(self._left_out.errors), self._left_out.stds)
        return np.minimum(MEDIAN_TO_STD * np.median(ratios, axis=0), 1)

    @cached_property
    def _typical_influence(self) -> Array:
        """The robust standard deviation of influences, in stds, however those are calibrated."""
        names = list(self._places)
        tried = map(self._influence_and_std, names[:: 1 + len(names) // _POINTS_FOR_TYPICAL])
        return MEDIAN_TO_STD * np.median(
            np.concatenate([np.abs(shift) / std for shift, std in tried]), axis=0
        )


def _rows_by_name(names: Sequence[str]) -> dict[str, list[int]]:
    """Each point's rows. It has several if its job has parameters of its own."""
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        rows.setdefault(name, []).append(row)
    return rows
