"""A whole light cone, a step at a time: its layers from the farthest, and then any galaxies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from emuherd.arrays import Array, Arrays, Values, within
from emuherd.jobs.sky.layers import Accuracy, ConeLayer, accuracy, choose_layers, layer_seconds
from emuherd.jobs.sky.settings import SkySettings
from emuherd.physics.growth import growth
from emuherd_worker.lightcone import ksz
from emuherd_worker.lightcone.galaxies import GALAXY_ROW, GalaxyRun, GalaxySample
from emuherd_worker.lightcone.lensing import Lensing, shape_noise, shear_of
from emuherd_worker.lightcone.linear_spectra import LinearSpectra
from emuherd_worker.lightcone.seeds import Stream
from emuherd_worker.lightcone.shells import LayerRun, Shell
from emuherd_worker.lightcone.tiling import Slab, slabs_of
from emuherd_worker.nbody.device import Device
from emuherd_worker.nbody.initial_conditions.particles import Phases
from emuherd_worker.nbody.simulation import NBodyRun, SimulationState
from emuherd_worker.treepm.simulation import TreePmState


@dataclass(frozen=True)
class ConePlan:
    """What a light cone will be: its universe, its settings, and the boxes that follow."""

    cosmo: Values
    sky: SkySettings
    phases: Phases
    galaxies: GalaxySample | None = None

    @cached_property
    def layers(self) -> list[ConeLayer]:
        fixed = self.galaxies.fixed_box(self.cosmo) if self.galaxies else None
        return choose_layers(self.sky, self.cosmo, fixed)

    @cached_property
    def seconds(self) -> list[float]:
        """The estimated time of each layer on one core, and then that of any galaxies."""
        times = [layer_seconds(self.sky, layer) for layer in self.layers]
        if self.galaxies:
            drawing = 2e-6 * self.galaxies.rough_count(self.cosmo)
            times.append(self.galaxies.resolution(self.cosmo).cpu_seconds + drawing)
        return times

    @property
    def accuracy(self) -> list[Accuracy | None]:
        """That of each bin of sources."""
        return [accuracy(self.sky, self.cosmo, self.layers, z) for z in self.sky.mean_redshifts]

    def slabs(self, index: int) -> list[Slab]:
        """Return those of one layer."""
        return slabs_of(self.layers[index], Stream.SLABS.generator(self.phases.seed, index))

    def phases_of(self, field: int) -> Phases:
        """Return the phases of the boxes with this `ConeLayer.field`."""
        seed = Stream.PHASES.generator(self.phases.seed, field).integers(2**63)
        return replace(self.phases, seed=int(seed))


class LightCone:
    """Builds a plan's maps. `saved` is what an earlier one's `to_checkpoint` returned.

    Attributes
    ----------
    ksz
        The temperature in microkelvin.
    """

    def __init__(
        self,
        plan: ConePlan,
        linear: LinearSpectra,
        device: Device,
        saved: Arrays | None = None,
        on_shell: Callable[[Shell], object] = lambda _: None,
    ) -> None:
        self._plan, self._linear, self._device, self._on_shell = plan, linear, device, on_shell
        self._lensing, pixels = Lensing(plan.sky, plan.cosmo), 12 * plan.sky.nside**2
        saved = saved or {
            "stage": np.array(0),
            "kappa": np.zeros((plan.sky.bins, pixels), np.float32),
            "ksz": np.zeros(pixels, np.float32),
            "galaxies": np.zeros(0, GALAXY_ROW),
        }
        self._stage, self._kappa, self.ksz = int(saved["stage"]), saved["kappa"], saved["ksz"]
        self._galaxies, self._saved_run = [saved["galaxies"]], within(saved, "run/")
        self._running: tuple[NBodyRun, SimulationState] | None = None

    def evolve(self) -> Iterator[float]:
        """Run to the end, and yield the fraction done whenever the state can be checkpointed."""
        seconds = self._plan.seconds
        while self._stage < len(seconds):
            is_layer = self._stage < len(self._plan.layers)
            for fraction in self._run_layer() if is_layer else self._run_galaxies():
                yield (sum(seconds[: self._stage]) + fraction * seconds[self._stage]) / sum(seconds)
            self._stage, self._running = self._stage + 1, None

    def to_checkpoint(self) -> dict[str, Array]:
        """Return all that another light cone needs to go on from here."""
        assert self._running
        run, state = self._running
        maps = {"kappa": self._kappa, "ksz": self.ksz, "galaxies": self.galaxies}
        particles = {f"run/{name}": array for name, array in run.to_checkpoint(state).items()}
        return {"stage": np.array(self._stage), **maps, **particles}

    @property
    def galaxies(self) -> Array:
        """Those so far, as rows of `GALAXY_ROW`."""
        self._galaxies = [np.concatenate(self._galaxies)]
        return self._galaxies[0]

    def lensing(self, *, with_shear: bool) -> tuple[Array, Array]:
        """Return a finished cone's convergence, and any shear as (bins, 2, pixels)."""
        plan, kappa, threads = self._plan, self._kappa.copy(), self._device.threads.count
        self._lensing.add_neutrinos(kappa, self._linear, threads)
        shear = np.zeros((len(kappa), 2, kappa.shape[1] * with_shear), np.float32)
        for index, own in enumerate(kappa):
            if with_shear:
                shear[index] = shear_of(own, threads)
            if plan.sky.shape_noise:
                in_kappa, in_shear = shape_noise(plan.sky, index, plan.phases, threads)
                own += in_kappa
                shear[index] += in_shear[:, : shear.shape[2]]
        return kappa, shear

    def _run_layer(self) -> Iterator[float]:
        plan, layer = self._plan, self._plan.layers[self._stage]
        run = LayerRun(plan.cosmo, layer, plan.slabs(self._stage), plan.sky.nside, self._device)
        if self._saved_run:
            state = SimulationState(**self._resumed(run))
        else:
            power = self._linear.cold_at(run.final_z)
            self._remove_cuts(layer, power, run.final_z)
            state = run.begin(self._linear.k, power, plan.phases_of(layer.field))
        self._running = run, state
        stepping = layer.run.cost() / plan.seconds[self._stage]
        for fraction in run.evolve(state):
            for shell in run.shells(state):
                self._add(shell)
                del shell
            yield stepping * fraction + (1 - stepping) * run.share_crossed(state)

    def _remove_cuts(self, layer: ConeLayer, power: Array, z: float) -> None:
        """Take out of the kSZ map what the layer's slabs will leave. `power` is linear, at z."""
        plan, nearest = self._plan, layer.resolved_from
        (d1,) = growth(plan.cosmo, np.array([1 / (1 + z)])).d1
        phases, threads = plan.phases_of(layer.field), self._device.threads
        flow = ksz.FlowPotential(self._linear.k, power / d1**2, layer.run, phases, threads)
        for slab in plan.slabs(self._stage):
            if slab.far > nearest:
                flow.remove_cuts(self.ksz, replace(slab, near=max(slab.near, nearest)), plan.cosmo)

    def _add(self, shell: Shell) -> None:
        weights = self._lensing.weights(shell.near, shell.far).tolist()
        for kappa, weight in zip(self._kappa, weights, strict=True):
            kappa += weight * shell.density
        # Lensing is weak from so near, but the kSZ effect is not, and would be all shot noise.
        if shell.near >= self._plan.layers[-1].resolved_from:
            self.ksz += ksz.shell_weight(self._plan.cosmo, shell) * shell.momentum
        self._on_shell(shell)

    def _run_galaxies(self) -> Iterator[float]:
        plan = self._plan
        assert plan.galaxies
        shared = [index for index, layer in enumerate(plan.layers) if not layer.field]
        slabs = [slab for index in shared for slab in plan.slabs(index)]
        run = GalaxyRun(plan.cosmo, plan.galaxies, slabs, self._device)
        if self._saved_run:
            state = TreePmState(**self._resumed(run))
        else:
            state = run.begin(self._linear.k, self._linear.cold_at(run.final_z), plan.phases_of(0))
        self._running = run, state
        for fraction in run.evolve(state):
            self._galaxies += run.galaxies(state, self._linear, plan.phases.seed)
            yield fraction**2  # Steps lengthen as halos form.

    def _resumed(self, run: NBodyRun) -> dict[str, Array]:
        saved, self._saved_run = self._saved_run, {}
        return run.from_checkpoint(saved)
