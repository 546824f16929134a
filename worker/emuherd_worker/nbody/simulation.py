"""A simulation's state and result, and the particle-mesh run, a step at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from emuherd.arrays import Array, Arrays, Values
from emuherd.jobs.simulations.pm import START_A
from emuherd.physics.background import hubble_rate
from emuherd.physics.growth import growth
from emuherd_worker.nbody.arguments import AnyResolution
from emuherd_worker.nbody.device import Device
from emuherd_worker.nbody.greens_function import greens_function
from emuherd_worker.nbody.initial_conditions.particles import Phases, draw_field, initial_particles
from emuherd_worker.nbody.power import ShellSums, without_aliases
from emuherd_worker.nbody.steps import plan_steps, scale_factors

_ON_DEVICE = ("position", "velocity")


@dataclass
class SimulationState:
    """All that a run has done so far. Steps change it in place.

    The names of the fields are the keys of stored checkpoints, and must not change. `position` and
    `velocity` are on the run's device, and the rest are NumPy's.

    Attributes
    ----------
    position
        Shape (3, particles), in cells.
    velocity
        Shape (3, particles), in cells per unit of the growth factor.
    kicks
        How many times the force has been applied since `a_start`. It is negative before that.
    contrast
        The rms of the linear density contrast today.
    shells
        For each shell of that field: its number of modes, mean k in fundamentals, and mean
        |delta_k|^2.
    measured
        Mean |delta_k|^2, of shape (outputs, shells), with the earliest output first.
    """

    position: Array
    velocity: Array
    kicks: Array
    contrast: Array
    shells: Array
    measured: Array


@dataclass(frozen=True)
class Spectra:
    """Power spectra of cold dark matter and baryons, measured in shells of k.

    Attributes
    ----------
    k : ndarray, shape (shells,)
        The mean wavenumber of each shell, in 1/Mpc. Shells are one fundamental frequency wide, and
        go on well past the scale to which the run has converged.
    modes : ndarray, shape (shells,)
        The number of modes in each shell, counting k and -k as two.
    z : ndarray, shape (redshifts,)
        The output redshifts, rising.
    power : ndarray, shape (shells, redshifts)
        The power in Mpc^3. The mesh's window and aliases are removed, and shot noise is not.
    linear : ndarray, shape (shells, redshifts)
        The power of the run's own linear field in Mpc^3, scaled by the scale-independent growth
        factor. Dividing by it removes most of the sample variance. After a TreePM run it has only
        the first shells, which were measured without folding the box.
    """

    k: Array
    modes: Array
    z: Array
    power: Array
    linear: Array


@dataclass(frozen=True)
class SimulationResult:
    """The spectra and the final particles of a simulation.

    Attributes
    ----------
    spectra : Spectra
        The power spectra at every output redshift.
    position : ndarray of float32, shape (particles**3, 3)
        Comoving positions at the end, in Mpc, in the order of the initial lattice.
    velocity : ndarray of float32, shape (particles**3, 3)
        Peculiar velocities at the end, in km/s, in the same order.
    """

    spectra: Spectra
    position: Array
    velocity: Array


class NBodyRun:
    """What particle-mesh and TreePM runs share: their times, initial conditions and units.

    `z` holds the output redshifts, rising.

    Attributes
    ----------
    a_start, step_offset
        The run starts at the scale factor `a_start`, with steps even in ln(a + step_offset).
    """

    a_start: float
    step_offset: float

    def __init__(self, cosmo: Values, resolution: AnyResolution, z: Array, device: Device) -> None:
        resolution.check_redshifts(z)
        self._cosmo, self._resolution, self._z, self._device = cosmo, resolution, z, device
        outputs = 1 / (1 + z[::-1])
        early = self._earlier_times()
        self._first_kick = -len(early)
        later = scale_factors(self.a_start, outputs, resolution.steps, self.step_offset)
        self._a = np.concatenate([early, later])
        self._outputs = self._a.searchsorted(outputs).tolist()
        self._growth = growth(cosmo, self._a)
        #: At each time, a H f D: the km/s of one Mpc per unit of the growth factor.
        self._km_per_s = self._a * hubble_rate(cosmo, self._a) * self._growth.f * self._growth.d1

    def _earlier_times(self) -> Array:
        """Return the scale factors of any steps before `a_start`."""
        return np.zeros(0)

    def begin(self, k: Array, power: Array, phases: Phases) -> SimulationState:
        """Make the initial state from the linear spectrum at the lowest output redshift.

        That spectrum is scaled back by the same growth factor at every k.
        """
        resolution, device = self._resolution, self._device
        field = draw_field(k, power / self._growth.d1[-1] ** 2, resolution, phases, device)
        vdot = device.xp.vdot
        variance: Any = sum(2 * vdot(yz, yz) - vdot(yz[:, 0], yz[:, 0]) for yz in field)
        modes, lengths, squares = device.sum_field_shells(field, resolution.shells)[:, 1:]
        return SimulationState(
            *initial_particles(field, resolution.mesh, self._growth, device),
            kicks=np.array(self._first_kick),
            contrast=np.sqrt(np.real(device.to_host(variance))),
            shells=np.array([modes, lengths / modes, squares / modes]),
            measured=np.zeros((len(self._z), resolution.shells)),
        )

    def to_checkpoint(self, state: SimulationState) -> dict[str, Array]:
        """Return the state's fields as NumPy's arrays, from which either device can go on."""
        moved = {name: self._device.to_host(vars(state)[name]) for name in _ON_DEVICE}
        return vars(state) | moved

    def from_checkpoint(self, saved: Arrays) -> dict[str, Array]:
        """Return a state's fields from a checkpoint's arrays."""
        return {**saved} | {name: self._device.to_device(saved[name]) for name in _ON_DEVICE}

    def _linear_power(self, state: SimulationState) -> Array:
        """Return the power of the run's linear field in Mpc^3, as (shells, redshifts)."""
        d1 = self._growth.d1[self._outputs[::-1]]
        return np.outer(state.shells[2], d1**2) * self._resolution.box**3

    def final_particles(self, state: SimulationState) -> tuple[Array, Array]:
        """Convert the particles in place to Mpc and km/s, and return them as (particles, 3)."""
        cell = self._resolution.box / self._resolution.mesh
        state.velocity *= float(self._km_per_s[-1] * cell)
        state.position *= cell
        self._device.wrap(state.position, self._resolution.box)
        return self._device.to_host(state.position).T, self._device.to_host(state.velocity).T


class Simulation(NBodyRun):
    """A particle-mesh run.

    Its steps are even in ln a at late times, and longer while all is nearly linear.
    """

    a_start, step_offset = START_A, 0.1

    def evolve(self, state: SimulationState) -> Iterator[float]:
        """Step to the end, and yield the fraction done whenever the state can be checkpointed."""
        resolution, steps = self._resolution, plan_steps(self._growth)
        mesh = self._device.mesh(resolution.mesh)
        for index in range(state.kicks, len(steps)):
            shells = ShellSums(mesh.size, resolution.shells) if index in self._outputs else None
            delta_rms = state.contrast * self._growth.d1[index]
            green = greens_function(mesh.size, resolution.particles, delta_rms)
            mesh.solve(state.position, green, shells)
            if shells:
                means = shells.totals() / state.shells[0] / float(state.position.shape[1]) ** 2
                state.measured[self._outputs.index(index)] = means
            mesh.advance(state.position, state.velocity, steps[index])
            self._device.wait()
            state.kicks += 1
            yield (index + 1) / len(steps)

    def spectra(self, state: SimulationState) -> Spectra:
        """Return the spectra of a finished run."""
        box, mesh = self._resolution.box, self._resolution.mesh
        modes, k, _ = state.shells
        power = np.transpose([without_aliases(means, k, mesh) for means in state.measured[::-1]])
        linear = self._linear_power(state)
        return Spectra(2 * np.pi / box * k, modes, self._z, power * box**3, linear)
