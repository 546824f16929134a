"""A run's hosts of galaxies: their columns, how far down they are complete, and their checks."""

import math
from collections.abc import Iterator

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.jobs.outputs import Output, TableOutput
from emuherd.jobs.replica_rules import ColumnTolerance, ReplicaRules
from emuherd.jobs.simulations.catalogue import MAX_SPEED, column_tolerances

#: Each column's name and unit. The mass is M200m, and the dispersion is along one axis.
HOST_COLUMNS = {
    **dict.fromkeys(("x", "y", "z"), "Mpc"),
    **dict.fromkeys(("vx", "vy", "vz"), "km/s"),
    "mass": "Msun",
    "dispersion": "km/s",
}
#: In particles' masses: the lightest host that is listed, and that from which hardly any is missed.
#: `benchmarks/galaxies.py completeness` measures the second against a finer run.
LIGHTEST_HOST, COMPLETE_FROM = 30, 50
#: N particles form at most about 0.07 N / n hosts of over n particles.
_HOST_BOUND, _MAX_HOSTS = 0.09, 400_000


def host_outputs(
    box: float, particles: int, particle_mass: float, tolerance: float, slack: float
) -> list[Output]:
    """Describe the table of hosts, and the two numbers that go with it."""
    tolerances = column_tolerances(box, box / particles, particle_mass, slack)[1:8]
    implied = {"tolerance": tolerance, "replicas": ReplicaRules(implied=True)}
    return [
        TableOutput(
            name="host_halos",
            description="Host halos of galaxies at the last output, by M200m, the heaviest first",
            columns=tuple(HOST_COLUMNS.items()),
            most_rows=min(math.ceil(_HOST_BOUND * particles**3 / LIGHTEST_HOST), _MAX_HOSTS),
            tolerance=tolerance * slack,
            column_tolerances=(*tolerances, ColumnTolerance(absolute=40 * slack, relative=0.3)),
        ),
        Output(
            name="host_halo_count",
            description="Host halos listed",
            unit="",
            positive=False,
            **implied,
        ),
        Output(
            name="complete_mass",
            description="The M200m from which the host halos are complete",
            unit="Msun",
            **implied,
        ),
    ]


def listed_hosts(rows: Array, most: int, particle_mass: float) -> Arrays:
    """Return a result's arrays for these hosts, which are sorted by falling mass."""
    rows = rows[:most]
    lightest = rows[-1, 6] if len(rows) == most else 0
    complete = max(COMPLETE_FROM * particle_mass, lightest)
    return {
        "host_halos": rows,
        "host_halo_count": np.array(len(rows)),
        "complete_mass": np.array(complete),
    }


def impossible_hosts(
    arrays: Arrays, most: int, box: float, particles: int, particle_mass: float
) -> Iterator[str]:
    """Yield a clause for each impossible thing in a result's hosts."""
    rows = arrays["host_halos"]
    position, velocity, mass, dispersion = rows[:, :3], rows[:, 3:6], rows[:, 6], rows[:, 7]
    if (np.abs(position / box - 0.5) > 0.5).any():
        yield "its host halos lie outside the box"
    if (np.abs(velocity) > MAX_SPEED).any() or (np.abs(2 * dispersion / MAX_SPEED - 1) > 1).any():
        yield f"its host halos have speeds that are not from 0 to {MAX_SPEED} km/s"
    if (np.diff(mass, append=0.999 * LIGHTEST_HOST * particle_mass) > 0).any():
        yield f"its host halos' masses don't fall towards that of {LIGHTEST_HOST} particles"
    if mass.sum() > particles**3 * particle_mass:
        yield "its host halos hold more mass than the box"
    if len(np.unique(position, axis=0)) < len(rows):
        yield "its host halos list one halo twice"
    for name, implied in listed_hosts(rows, most, particle_mass).items() if most else ():
        if not np.allclose(arrays[name], implied, rtol=1e-9):
            yield f"its {name} is not that of its host halos"
