"""One high-resolution run, a step at a time: the mesh, a short-range force, and halos."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.jobs.simulations.catalogue import COLUMNS
from emuherd.jobs.simulations.treepm import HaloFinding, HighResolution
from emuherd.physics.background import cold_fraction
from emuherd_worker.halos.catalogue import find_groups
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.growth import growth
from emuherd_worker.nbody.initial_conditions.particles import Phases
from emuherd_worker.nbody.mesh import Mesh
from emuherd_worker.nbody.simulation import Spectra, State, begin, speeds
from emuherd_worker.nbody.steps import Step, level_keeps, plan_steps, scale_factors
from emuherd_worker.nbody.trees.forest import Forest, plant
from emuherd_worker.treepm.folding import folded_sums, unfolded
from emuherd_worker.treepm.short_range import short_range
from emuherd_worker.treepm.split import graininess, long_range
from emuherd_worker.treepm.subcycling import Drifter

_START = 0.02
#: Steps are even in ln(a + this), in which a halo's particles cross a cell at a steady rate.
_OFFSET = 0.4
_ADD_FORCE = Step(keep=1, pull=1, drift=0)
_CELLS_A_PARTICLE = 8


@dataclass
class TreeState(State):
    """Particles are in no fixed order. `measured` is sums, as (outputs, folds, shells)."""

    halos: Array  # Rows of COLUMNS.


class TreePm:
    def __init__(
        self,
        cosmo: Values,
        resolution: HighResolution,
        z: Array,
        threads: Threads,
        finding: HaloFinding,
        measured_as: HighResolution | None = None,
    ) -> None:
        """`z` holds the outputs' redshifts, rising. A twin is measured as the finer run is."""
        resolution.check_outputs(z)
        self._cosmo, self._resolution, self._z, self._threads = cosmo, resolution, z, threads
        self._finding, self._gauge = finding, measured_as or resolution
        outputs = 1 / (1 + z[::-1])
        self._a = scale_factors(_START, outputs, resolution.steps, _OFFSET)
        self._outputs = self._a.searchsorted(outputs).tolist()
        self._growth = growth(cosmo, self._a)
        self.speeds = speeds(cosmo, self._a, self._growth)
        self._cold = cold_fraction(cosmo, self._a)
        self._softening = 2 * resolution.softening

    def begin(self, k: Array, power: Array, phases: Phases) -> TreeState:
        state = begin(k, power, self._resolution, phases, self._growth, self._threads)
        state.measured = np.zeros((len(self._z), len(self._gauge.folds), self._gauge.shells))
        return TreeState(**vars(state), halos=np.zeros((0, len(COLUMNS))))

    def evolve(self, state: TreeState) -> Iterator[float]:
        """To the end. After each step the state is whole, and the fraction done is yielded."""
        size, threads, steps = self._resolution.mesh, self._threads, plan_steps(self._growth)
        mesh, kernels = Mesh(size, threads), lru_cache(1)(partial(long_range, size))
        for index in range(state.kicks, len(steps)):
            step, grainy = steps[index], graininess(state.contrast * self._growth.first[index])
            drifter = self._drifter(index, grainy)
            forest = self._sort(state) if grainy or index in self._outputs else None
            if forest:
                force = short_range(forest, self._softening, drifter.mass, threads)
            else:
                force = np.zeros_like(state.position)
            fast = drifter.fast(force, step.drift)
            mesh.solve(state.position, kernels(grainy))
            mesh.advance(state.position, force, _ADD_FORCE)
            if forest and index in self._outputs:
                self._add_halos(state, forest, force, index)
            force *= np.float32(step.pull)
            state.velocity *= np.float32(step.keep)
            state.velocity += force
            del forest, force
            if index in self._outputs:
                self._add_spectrum(state, mesh, index)
            drifter.drift(state.position, state.velocity, fast, step.drift)
            state.kicks += 1
            yield (index + 1) / len(steps)

    def spectra(self, sums: Array, state: TreeState) -> Spectra:
        """From this run's `measured`, or its twin's. `linear` ends with the unfolded shells."""
        gauge, (modes, k, linear) = self._resolution, state.shells
        power = [unfolded(each, modes, k, gauge.mesh, gauge.kept) for each in sums[::-1]]
        grown = np.outer(linear, self._growth.first[self._outputs[::-1]] ** 2)
        folds, shells = np.transpose(gauge.kept)
        k = 2 * np.pi / gauge.box * np.take(gauge.folds, folds) * k[shells]
        volume = gauge.box**3
        return Spectra(k, modes[shells], self._z, np.transpose(power) * volume, grown * volume)

    def _sort(self, state: TreeState) -> Forest:
        forest = plant(state.position, self._resolution.mesh, self._threads)
        rows = [*state.position, *state.velocity]

        def reorder(start: int, stop: int) -> None:
            for row in rows[start:stop]:
                row[:] = row.take(forest.order)

        self._threads.share(reorder, len(rows))
        return forest

    def _drifter(self, index: int, grainy: float) -> Drifter:
        ends, grown = slice(index, index + 2), self._growth
        couplings = 1.5 * self._cold[ends] / (grown.rate[ends] * grown.first[ends]) ** 2
        return Drifter(
            size=self._resolution.mesh,
            softening=self._softening,
            mass=grainy * _CELLS_A_PARTICLE,
            coupling=float(np.exp(np.log(couplings).mean())),
            bend=self._resolution.bend,
            threads=self._threads,
        )

    def _add_spectrum(self, state: TreeState, mesh: Mesh, index: int) -> None:
        gauge, size = self._gauge, self._resolution.mesh
        mesh = mesh if gauge.mesh == size else Mesh(gauge.mesh, self._threads)
        sums = folded_sums(state.position, size, mesh, gauge.shells, gauge.folds)
        state.measured[self._outputs.index(index)] = sums

    def _add_halos(self, state: TreeState, forest: Forest, force: Array, index: int) -> None:
        resolution, place = self._resolution, self._outputs.index(index)
        groups = find_groups(
            forest, self._finding, self._cold[index], resolution.softening, self._threads
        )
        keep, cell = level_keeps(self._growth)[index], resolution.box / resolution.mesh
        pulled = groups.means(force) / self._growth.first[index]
        velocity = (keep * groups.means(state.velocity) + (1 - keep) * pulled) * self.speeds[index]
        mass = resolution.particle_mass(self._cosmo)
        rows = groups.rows(self._z[::-1][place], cell, mass, cell * velocity)
        state.halos = np.concatenate([rows, state.halos])
