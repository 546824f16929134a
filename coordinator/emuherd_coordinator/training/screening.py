"""Find results that are far from what the other points lead an emulator to expect."""

import numpy as np

from emuherd.accuracy import Errors, Validation

#: Honest points in a hard corner pass this too. Each costs one run on a trusted host.
_TIMES_TYPICAL = 4.0
_MOST = 5


def far_from_expected(validation: Validation, tolerance: float, unverified: set[str]) -> list[str]:
    """The names of the worst unverified points, among the training and the hold-out points."""
    typical = np.median(_sizes(validation.leave_one_out))
    scored = [
        (size, name)
        for errors in (validation.leave_one_out, validation.holdout)
        if errors
        for name, size in zip(errors.names, _sizes(errors), strict=True)
        if name in unverified and size > max(_TIMES_TYPICAL * typical, tolerance)
    ]
    return [name for _, name in sorted(scored, reverse=True)[:_MOST]]


def _sizes(errors: Errors) -> list[float]:
    return np.abs(errors.errors).reshape(len(errors), -1).max(axis=1).tolist()
