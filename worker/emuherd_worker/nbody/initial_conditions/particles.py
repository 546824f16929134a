"""Initial conditions: a linear spectrum becomes particles on their 2LPT paths."""

from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.interpolation import Interpolator
from emuherd.jobs.simulations.pm import Resolution
from emuherd.jobs.simulations.treepm import HighResolution
from emuherd_worker.nbody import cic
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.growth import Growth
from emuherd_worker.nbody.initial_conditions.field import linear_field
from emuherd_worker.nbody.initial_conditions.lpt import displacements

#: The lattice starts at cells' centres. On the nodes, cloud-in-cell has a kink.
_OFFSET = 0.5

Meshed = Resolution | HighResolution


@dataclass(frozen=True)
class Phases:
    seed: int
    #: Every mode has just its rms amplitude (Angulo and Pontzen 2016).
    fixed: bool = True
    #: The second of a pair, with the sign of every mode turned.
    flipped: bool = False


def draw_field(
    k: Array, power: Array, resolution: Meshed, phases: Phases, threads: Threads
) -> Array:
    """Fourier coefficients of the contrast at the lattice's points."""
    size, box = resolution.particles, resolution.box
    wanted = 2 * np.pi / box * np.sqrt(np.arange(1, 3 * ((size - 1) // 2) ** 2 + 1))
    if k.ndim != 1 or k.shape != power.shape or len(k) < 4:
        raise InputError("k and the spectrum must be two lists of one length, 4 or more.")
    if not (
        np.isfinite([k, power]).all() and (power > 0).all() and (np.diff(k, prepend=0) > 0).all()
    ):
        raise InputError("k must rise, and both it and the spectrum be positive and finite.")
    if wanted[0] < k[0] or wanted[-1] > k[-1]:
        raise InputError(
            f"This run needs the spectrum from k = {wanted[0]:.3g} to {wanted[-1]:.3g} /Mpc, and "
            f"it is given from {k[0]:.3g} to {k[-1]:.3g}; widen it."
        )
    variances = np.exp(Interpolator(np.log(k)).evaluate(np.log(power), np.log(wanted))) / box**3
    amplitudes = np.append(0, np.sqrt(variances)) * (-1 if phases.flipped else 1)
    shift = _OFFSET / resolution.mesh
    return linear_field(size, amplitudes, phases.seed, shift, threads, fixed=phases.fixed)


def initial_particles(
    field: Array, mesh: int, growth: Growth, threads: Threads
) -> tuple[Array, Array]:
    """Positions and velocities at the growth's first time, in the lattice's order."""
    spacing = mesh / len(field)
    lattice = (_OFFSET + spacing * np.arange(len(field))).astype(np.float32)
    # Python's floats keep NumPy in single precision.
    first, second, slope = (float(each[0]) for each in (growth.first, growth.second, growth.slope))
    position, velocity = displacements(field, threads)
    for x, start in enumerate(lattice):  # In place, a plane at a time, to need no third array.
        one, two = spacing * position[:, x], spacing * velocity[:, x]
        velocity[:, x] = one + slope * two
        position[:, x] = first * one + second * two
        position[0, x] += start
        position[1, x] += lattice[:, None]
        position[2, x] += lattice
    cic.wrap(position.reshape(-1), mesh)
    return position.reshape(3, -1), velocity.reshape(3, -1)
