"""Whether a new version is clearly worse than the current one, judged on the same points."""

from collections.abc import Collection, Iterable

import numpy as np

from emuherd import Emulator, Predictor
from emuherd.arrays import Array
from emuherd.fitting.fit import Fit, errors_at
from emuherd_coordinator.ledger.emulators import Version

#: Clearly worse is this many times the rms error, and by more than this many percent.
_WORSE_TIMES, _WORSE_BY = 2.0, 0.02


def why_worse(
    fits: Iterable[Fit], current: Version, current_emulator: Emulator, seen: Collection[str]
) -> str | None:
    """Say why the new fits are clearly worse than the current version, if they are.

    `seen` names the points that the current version, `current_emulator`, was trained on.
    """
    for fit in fits:
        observable = fit.samples.observable
        name = observable.name
        if name not in current_emulator or current_emulator[name].observable != observable:
            continue
        if fit.predictor.parts[0].domain:  # Its peak may have moved, and its likelihood changed.
            continue
        # Over the whole box, even where its own file refuses to answer.
        current_predictor = Predictor(observable, fit.predictor.space, current_emulator[name].parts)
        samples, left_out = fit.samples, fit.validation.leave_one_out
        fresh = [point not in seen for point in left_out.names]
        if fit.validation.holdout:
            new, test = _rms(fit.validation.holdout.errors), samples.holdout & ~samples.near_peak
        else:
            new = _rms(left_out.errors[fresh] if any(fresh) else left_out.errors)
            test = ~samples.holdout & [point not in seen for point in samples.names]
        if test.any():
            old = _rms(errors_at(current_predictor, samples.take(test), with_stds=False).errors)
        else:
            new = fit.validation.summary.leave_one_out.rms
            old = current.summary.validation[name].leave_one_out.rms
        if new > max(_WORSE_TIMES * old, old + _WORSE_BY):
            return (
                f"its rms error in {name} is {new:.3g}%, "
                f"against {old:.3g}% for version {current.number}"
            )
    return None


def _rms(errors: Array) -> float:
    return 100 * float(np.sqrt((errors**2).mean()))
