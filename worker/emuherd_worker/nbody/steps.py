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


@dataclass(frozen=True)
class Step:
    keep: float
    pull: float
    drift: float


def scale_factors(start: float, outputs: Array, steps: int, offset: float) -> Array:
    """From `start` through each of the rising `outputs`, in steps even in ln(a + offset)."""
    ends = np.append(start, outputs)
    lengths = np.diff(np.log(ends + offset))
    counts = np.ones(len(outputs), dtype=int)
    for _ in range(steps - len(outputs)):
        counts[np.argmax(lengths / counts)] += 1
    stretches = [
        [*(np.geomspace(low + offset, high + offset, count + 1)[1:-1] - offset), high]
        for low, high, count in zip(ends[:-1], outputs, counts, strict=True)
    ]
    return np.concatenate([[start], *stretches])


def plan_steps(growth: Growth) -> list[Step]:
    """One for each of the growth's times. The last only brings velocities level with positions."""
    slopes, aim = _slopes(growth)
    keep = (slopes[1:] - aim) / (slopes[:-1] - aim)
    drift = np.append(np.diff(growth.first), 0)
    return [Step(*each) for each in zip(keep, (1 - keep) / growth.first, drift, strict=True)]


def level_keeps(growth: Growth) -> Array:
    """At each time, `keep` for the part of its kick that brings velocities level with positions."""
    slopes, aim = _slopes(growth)
    return (growth.slope - aim) / (slopes[:-1] - aim)


def _slopes(growth: Growth) -> tuple[Array, Array]:
    """On the 2LPT path, v is psi1 + slope psi2 around each kick, and A / D is psi1 + aim psi2."""
    first, second = growth.first, growth.second
    slopes = np.concatenate([growth.slope[:1], np.diff(second) / np.diff(first), growth.slope[-1:]])
    return slopes, second / first - first
