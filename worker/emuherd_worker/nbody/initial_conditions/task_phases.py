"""Which random phases a simulation's task gets."""

import hashlib

from emuherd.arrays import Values
from emuherd.jobs.simulations.particles import NBodyKind
from emuherd_worker.nbody.initial_conditions.particles import Phases


def phases_for(job: NBodyKind, point: Values, realisation: int) -> Phases:
    """Derive the phases from the job's seed, the realisation and, unless shared, the point."""
    draw, flipped = job.draw(realisation)
    own = [] if job.shared_phases else [float(point[name]).hex() for name in sorted(point)]
    words = [job.seed, draw, *own]
    seed = int.from_bytes(hashlib.sha256(" ".join(map(str, words)).encode()).digest()[:8])
    return Phases(seed, job.fixed, flipped)
