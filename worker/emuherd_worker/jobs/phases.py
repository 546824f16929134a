"""Which random phases a simulation's task gets."""

import hashlib
from collections.abc import Mapping

from emuherd.jobs.simulations.particles import NBodyKind
from emuherd_worker.nbody.initial_conditions.particles import Phases


def phases_for(job: NBodyKind, point: Mapping[str, float], realisation: int) -> Phases:
    """Each point has phases of its own. Shared ones would give all the same error, for good."""
    draw, flipped = job.draw(realisation)
    words = [job.seed, draw, *(float(point[name]).hex() for name in sorted(point))]
    seed = int.from_bytes(hashlib.sha256(" ".join(map(str, words)).encode()).digest()[:8])
    return Phases(seed, job.fixed, flipped)
