"""One TreePM run, a step at a time: the mesh's force, the short-range force, and halos."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.jobs.simulations.treepm import HaloFinding, TreePmResolution
from emuherd.physics.background import cold_fraction
from emuherd.physics.growth import growth
from emuherd_worker.halos.catalogue import find_groups
from emuherd_worker.halos.hosts import host_rows
from emuherd_worker.nbody.device import Device, PoissonSolver
from emuherd_worker.nbody.initial_conditions.particles import Phases
from emuherd_worker.nbody.simulation import NBodyRun, SimulationState, Spectra
from emuherd_worker.nbody.steps import KickDrift, plan_steps, synchronising_alphas
from emuherd_worker.treepm.folding import folded_power_sums, join_folds
from emuherd_worker.treepm.force_split import discreteness_of
from emuherd_worker.treepm.solver import tree_solver
from emuherd_worker.treepm.subcycling import Subcycler

_ADD_FORCE = KickDrift(alpha=1, kick=1, drift=0)
_CELLS_PER_PARTICLE = 8
#: A run starts at no higher growth factor than this, if six halvings of its first time reach that.
_LARGEST_FIRST_GROWTH = 0.04


@dataclass
class TreePmState(SimulationState):
    """The state of a TreePM run, whose particles are in no fixed order.

    Attributes
    ----------
    measured
        Sums of |delta_k|^2, of shape (outputs, folds, shells).
    halos
        The catalogue so far, as rows of the halo finding's `columns`.
    """

    halos: Array


class TreePm(NBodyRun):
    """A TreePM run.

    Its steps are even in ln(a + 0.4), in which a halo's particles cross cells at a steady rate. A
    twin, which is a coarser run with the same phases, gives the finer run's resolution as
    `measured_as`, so that both spectra have the same shells.

    Attributes
    ----------
    host_halos
        With `with_hosts`, the hosts of galaxies at the last output. No checkpoint comes after that.
    """

    a_start, step_offset = 0.02, 0.4
    _resolution: TreePmResolution

    def __init__(
        self,
        cosmo: Values,
        resolution: TreePmResolution,
        z: Array,
        device: Device,
        finding: HaloFinding,
        measured_as: TreePmResolution | None = None,
        *,
        with_hosts: bool = False,
    ) -> None:
        super().__init__(cosmo, resolution, z, device)
        self._solver = tree_solver(device)
        self._finding, self._measured_as = finding, measured_as or resolution
        self._cold_fraction = cold_fraction(cosmo, self._a)
        self._softening = 2 * resolution.softening  # In cells.
        self._host_outputs, self.host_halos = self._outputs[-1:] if with_hosts else [], np.zeros(0)

    def _earlier_times(self) -> Array:
        """Early dark energy slows the growth, so that structure is far on by `a_start`."""
        a = self.a_start / 2.0 ** np.arange(6, -1, -1)
        too_late = growth(self._cosmo, a).d1 > _LARGEST_FIRST_GROWTH
        return a[:-1][too_late[1:]]

    def begin(self, k: Array, power: Array, phases: Phases) -> TreePmState:
        """Make the initial state from the linear spectrum at the lowest output redshift."""
        state = super().begin(k, power, phases)
        shape = len(self._z), len(self._measured_as.fold_factors), self._measured_as.shells
        state.measured = np.zeros(shape)
        return TreePmState(**vars(state), halos=np.zeros((0, len(self._finding.columns))))

    def evolve(self, state: TreePmState) -> Iterator[float]:
        """Step to the end, and yield the fraction done whenever the state can be checkpointed."""
        size, solver, steps = self._resolution.mesh, self._solver, plan_steps(self._growth)
        mesh, green = self._device.mesh(size), lru_cache(1)(partial(solver.long_range, size))
        for index in range(state.kicks - self._first_kick, len(steps)):
            step = steps[index]
            discreteness = discreteness_of(state.contrast * self._growth.d1[index])
            subcycler = self._subcycler(index, discreteness)
            if discreteness or index in self._outputs:
                trees = solver.build(state.position, size)
                solver.reorder(trees, state.position, state.velocity)
                force = solver.force(trees, self._softening, subcycler.mass)
            else:
                trees, force = None, self._device.xp.zeros_like(state.position)
            fast = subcycler.needs_substeps(force, step.drift)
            mesh.solve(state.position, green(discreteness))
            mesh.advance(state.position, force, _ADD_FORCE)
            if index in self._outputs:
                self._add_halos(state, trees, force, index)
            force *= np.float32(step.kick)
            state.velocity *= np.float32(step.alpha)
            state.velocity += force
            del trees, force
            if index in self._outputs:
                self._add_spectrum(state, mesh, index)
            subcycler.drift(state.position, state.velocity, fast, step.drift)
            self._device.wait()
            state.kicks += 1
            yield (index + 1) / len(steps)

    def spectra(self, sums: Array, state: TreePmState) -> Spectra:
        """Turn this run's `measured` sums, or its twin's, into spectra."""
        run, (modes, k, _) = self._resolution, state.shells
        means = [join_folds(row, modes, k, run.mesh, run.kept_shells) for row in sums[::-1]]
        folds, shells = np.transpose(run.kept_shells)
        k = 2 * np.pi / run.box * np.take(run.fold_factors, folds) * k[shells]
        power = np.transpose(means) * run.box**3
        return Spectra(k, modes[shells], self._z, power, self._linear_power(state))

    def _subcycler(self, index: int, discreteness: float) -> Subcycler:
        ends, factors = slice(index, index + 2), self._growth
        couplings = 1.5 * self._cold_fraction[ends] / (factors.f[ends] * factors.d1[ends]) ** 2
        return Subcycler(
            size=self._resolution.mesh,
            softening=self._softening,
            mass=discreteness * _CELLS_PER_PARTICLE,
            coupling=float(np.exp(np.log(couplings).mean())),
            bend=self._resolution.bend,
            solver=self._solver,
        )

    def _add_spectrum(self, state: TreePmState, mesh: PoissonSolver, index: int) -> None:
        target, size = self._measured_as, self._resolution.mesh
        mesh = mesh if target.mesh == size else self._device.mesh(target.mesh)
        sums = folded_power_sums(
            state.position, size, mesh, target.shells, target.fold_factors, self._device
        )
        state.measured[self._outputs.index(index)] = sums

    def _add_halos(self, state: TreePmState, trees: object, force: Array, index: int) -> None:
        resolution, output = self._resolution, self._outputs.index(index)
        cold = self._cold_fraction[index]
        kd_trees, (force, velocity) = self._solver.for_halo_finder(trees, force, state.velocity)
        threads = self._device.threads
        alpha, cell = synchronising_alphas(self._growth)[index], resolution.box / resolution.mesh
        groups = find_groups(kd_trees, self._finding, cold, resolution.softening, cell, threads)

        def km_per_s(velocity: Array, force: Array) -> Array:
            synchronised = alpha * velocity + (1 - alpha) * (force / self._growth.d1[index])
            return cell * (synchronised * self._km_per_s[index])

        mass, means = resolution.particle_mass(self._cosmo), map(groups.means, (velocity, force))
        rows = groups.rows(self._z[::-1][output], mass, km_per_s(*means))
        state.halos = np.concatenate([rows, state.halos])
        if index in self._host_outputs:
            self.host_halos = host_rows(
                kd_trees, lambda at: km_per_s(velocity[:, at], force[:, at]), mass, cell, threads
            )
