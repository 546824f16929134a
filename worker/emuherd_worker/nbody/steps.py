"""When forces are evaluated, and how far each one kicks and drifts the particles.

Time is the growth factor D, and a velocity is dx/dD. A step is

    v = keep v + pull A(x),    x = x + drift v,

where A is the displacement that would make the present density. `keep` and `pull` are set so that
a particle on its 2LPT path stays on it, however long the step. That is BullFrog's idea (Rampf,
List and Hahn 2025), with the force at the ends of steps, where spectra are measured too.
"""

from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.growth import Growth

#: Steps are even in ln(a + this): in ln a late on, and longer while all is nearly linear.
_OFFSET = 0.1


@dataclass(frozen=True)
class Step:
    keep: float
    pull: float
    drift: float


def scale_factors(start: float, outputs: Array, steps: int) -> Array:
    """From `start` through each of the rising `outputs`, in that many steps."""
    ends = np.append(start, outputs)
    lengths = np.diff(np.log(ends + _OFFSET))
    counts = np.ones(len(outputs), dtype=int)
    for _ in range(steps - len(outputs)):
        counts[np.argmax(lengths / counts)] += 1
    stretches = [
        [*(np.geomspace(low + _OFFSET, high + _OFFSET, count + 1)[1:-1] - _OFFSET), high]
        for low, high, count in zip(ends[:-1], outputs, counts, strict=True)
    ]
    return np.concatenate([[start], *stretches])


def plan_steps(growth: Growth) -> list[Step]:
    """One for each of the growth's times. The last only brings velocities level with positions."""
    first, second = growth.first, growth.second
    # On the 2LPT path, v is psi1 + slope psi2, and A / D is psi1 + aim psi2.
    slopes = np.concatenate([growth.slope[:1], np.diff(second) / np.diff(first), growth.slope[-1:]])
    aim = second / first - first
    keep = (slopes[1:] - aim) / (slopes[:-1] - aim)
    drift = np.append(np.diff(first), 0)
    return [Step(*each) for each in zip(keep, (1 - keep) / first, drift, strict=True)]
