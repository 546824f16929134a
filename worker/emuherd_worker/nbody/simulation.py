"""One particle-mesh run, a step at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.jobs.simulations.pm import Resolution
from emuherd.physics.background import hubble_rate
from emuherd_worker.nbody import cic
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.greens_function import green
from emuherd_worker.nbody.growth import Growth, growth
from emuherd_worker.nbody.initial_conditions.particles import (
    Meshed,
    Phases,
    draw_field,
    initial_particles,
)
from emuherd_worker.nbody.mesh import Mesh
from emuherd_worker.nbody.power import Shells, linear_shells, without_aliases
from emuherd_worker.nbody.steps import plan_steps, scale_factors

#: Starting at 0.1, 2LPT's transients take 1% off the power at k = 0.25/Mpc, and for good.
_START = 0.05
#: Steps are even in ln(a + this): in ln a late on, and longer while all is nearly linear.
_OFFSET = 0.1


@dataclass
class State:
    """All that a run has done so far. Steps change it in place."""

    position: Array  # (3, particles), in cells.
    velocity: Array  # Per unit of growth.
    #: How many times the force has been applied.
    kicks: Array
    #: The linear field today: its rms, and each shell's modes, mean k and mean squared coefficient.
    contrast: Array
    shells: Array
    measured: Array  # (outputs, shells): mean squared coefficients, earliest output first.


@dataclass(frozen=True)
class Spectra:
    """Of cold matter and baryons, in shells of k."""

    k: Array  # Each shell's mean, in 1/Mpc.
    modes: Array  # Counting k and -k as two.
    z: Array  # Rising.
    power: Array  # (k, z), in Mpc^3.
    #: The same of the run's own linear field, grown by the scale-independent growth factor.
    linear: Array


@dataclass(frozen=True)
class Finished:
    spectra: Spectra
    #: At the lowest redshift, as float32 of shape (particles, 3), in the initial lattice's order.
    position: Array  # Comoving, in Mpc.
    velocity: Array  # Peculiar, in km/s.


def begin(
    k: Array, power: Array, resolution: Meshed, phases: Phases, grown: Growth, threads: Threads
) -> State:
    """From the linear spectrum at the lowest output, scaled back alike on every scale."""
    field = draw_field(k, power / grown.first[-1] ** 2, resolution, phases, threads)
    variance = sum(2 * np.vdot(each, each) - np.vdot(each[:, 0], each[:, 0]) for each in field)
    return State(
        *initial_particles(field, resolution.mesh, grown, threads),
        kicks=np.array(0),
        contrast=np.sqrt(np.real(variance)),
        shells=linear_shells(field, resolution.shells),
        measured=np.zeros(0),
    )


class Simulation:
    def __init__(self, cosmo: Values, resolution: Resolution, z: Array, threads: Threads) -> None:
        """`z` holds the outputs' redshifts, rising."""
        resolution.check_outputs(z)
        self._cosmo, self._resolution, self._z, self._threads = cosmo, resolution, z, threads
        outputs = 1 / (1 + z[::-1])
        self._a = scale_factors(_START, outputs, resolution.steps, _OFFSET)
        self._outputs = self._a.searchsorted(outputs).tolist()
        self._growth = growth(cosmo, self._a)

    def begin(self, k: Array, power: Array, phases: Phases) -> State:
        state = begin(k, power, self._resolution, phases, self._growth, self._threads)
        state.measured = np.zeros((len(self._z), self._resolution.shells))
        return state

    def evolve(self, state: State) -> Iterator[float]:
        """To the end. After each step the state is whole, and the fraction done is yielded."""
        resolution, steps = self._resolution, plan_steps(self._growth)
        mesh = Mesh(resolution.mesh, self._threads)
        for index in range(state.kicks, len(steps)):
            shells = Shells(resolution.mesh, resolution.shells) if index in self._outputs else None
            contrast = state.contrast * self._growth.first[index]
            mesh.solve(
                state.position, green(resolution.mesh, resolution.particles, contrast), shells
            )
            if shells:
                means = shells.totals() / state.shells[0] / float(state.position.shape[1]) ** 2
                state.measured[self._outputs.index(index)] = means
            mesh.advance(state.position, state.velocity, steps[index])
            state.kicks += 1
            yield (index + 1) / len(steps)

    def finish(self, state: State) -> Finished:
        """The particles are converted in place, so the state is spent."""
        box, mesh = self._resolution.box, self._resolution.mesh
        modes, k, linear = state.shells
        power = np.transpose([without_aliases(each, k, mesh) for each in state.measured[::-1]])
        grown = np.outer(linear, self._growth.first[self._outputs[::-1]] ** 2)
        spectra = Spectra(2 * np.pi / box * k, modes, self._z, power * box**3, grown * box**3)
        speed = speeds(self._cosmo, self._a, self._growth)[-1]
        return Finished(spectra, *in_units(state, self._resolution, speed))


def speeds(cosmo: Values, a: Array, grown: Growth) -> Array:
    """At each time, the km/s of a Mpc for each unit of growth."""
    return a * hubble_rate(cosmo, a) * grown.rate * grown.first


def in_units(state: State, resolution: Meshed, speed: float) -> tuple[Array, Array]:
    """Positions and velocities as (particles, 3). They are converted in place."""
    cell = resolution.box / resolution.mesh
    state.velocity *= float(speed * cell)
    state.position *= cell
    cic.wrap(state.position.reshape(-1), resolution.box)
    return state.position.T, state.velocity.T
