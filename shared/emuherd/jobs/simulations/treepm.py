"""The high-resolution job: one run with a short-range force, its spectra and its halos."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, StrictBool, ValidationError, model_validator

from emuherd.arrays import Array, Arrays, Values
from emuherd.errors import first_problem
from emuherd.jobs import axes
from emuherd.jobs.kind import MAX_REALISATIONS
from emuherd.jobs.outputs import CountsOutput, Output, TableOutput
from emuherd.jobs.replica_rules import ReplicaRules
from emuherd.jobs.simulations.catalogue import (
    COLUMNS,
    MORE_COLUMNS,
    STEPS_IN_A_BIN,
    CatalogueLimits,
    column_tolerances,
)
from emuherd.jobs.simulations.devices import CUDA_MEGABYTES
from emuherd.jobs.simulations.hosts import host_outputs, impossible_hosts
from emuherd.jobs.simulations.particles import NBodyKind, ParticleLoad, exact, impossible_shells
from emuherd.observables import Axis
from emuherd.physics.constants import CRITICAL_DENSITY
from emuherd.schema import Number, Record

#: Spectra are measured up to this k, in 1/Mpc.
HIGHEST_K = 10.0
#: Counts are complete from this many particles.
MIN_COUNTED = 100

_FOLD = 3  # Each folding of the box reaches this many times further in k.
_DEFAULT_STEPS, _DEFAULT_SOFTENING, _DEFAULT_BEND = 60, 0.08, 0.05
#: At the defaults, spectra converge up to this k times the mean spacing, and halo masses from
#: this many particles.
_CONVERGED_K_SPACING, _MIN_HALO_PARTICLES = 3.2, 200
#: N particles form at most about 0.04 N / n halos of over n particles. The bound is twice that.
_HALO_BOUND, _MAX_HALOS = 0.08, 200_000
#: Processors round differently, and orbits are chaotic. So the whole spectrum differs between
#: replicas, by a floor and a term that is divided by the square root of the number of particles.
_POWER_RTOL_FLOOR, _POWER_RTOL_SCATTER = 3e-3, 9.0
#: From about this k times the mean spacing, single shells differ too.
_CHAOTIC_K_SPACING = 3.5
_CATALOGUE_RTOL = 0.03
#: With a larger `bend`, close encounters scatter particles, and replicas differ more.
_MAX_STEADY_BEND = 0.3
TYPICAL_MODEL = {"omega_m": 0.14, "omega_nu": 0.0}
_DELTA_C = 1.686  # The linear contrast at which a sphere collapses.
_COUNTED = {
    "fof": "Friends-of-friends groups",
    "so": "Overdensity spheres",
    "m200m": "Spheres at 200 times the mean density",
    "m500c": "Spheres at 500 times the critical density",
}
_STATISTICS = {
    "median_concentration": "Median concentration of the spheres from so many particles on",
    "mean_bias": "Mean linear bias of the spheres from so many particles on",
}


class TreePmResolution(ParticleLoad):
    """The size and accuracy of a TreePM run.

    Attributes
    ----------
    softening
        Each particle is a uniform ball of this radius, in mean spacings.
    bend
        Steps are divided until the force bends a path by under this many softening lengths in one.
    """

    particles: Annotated[int, Field(ge=16, le=1024)] = 128
    box: Annotated[float, Field(ge=10, le=10_000)] = 162.5
    steps: Annotated[int, Field(ge=1, le=1000)] = _DEFAULT_STEPS
    softening: Annotated[Number, Field(ge=0.01, le=0.5)] = _DEFAULT_SOFTENING
    bend: Annotated[Number, Field(ge=0.01, le=100)] = _DEFAULT_BEND

    @property
    def mesh(self) -> int:
        return 2 * self.particles

    @property
    def spacing(self) -> float:
        """The mean distance between particles, in Mpc."""
        return self.box / self.particles

    @property
    def converged_to(self) -> float:
        """The k up to which its power is good to about 2%, in 1/Mpc."""
        softer = self.softening / _DEFAULT_SOFTENING
        force = min(1, _DEFAULT_SOFTENING / self.softening, softer**0.5)
        stepping = min(1, (_DEFAULT_BEND / self.bend) ** 0.5, self.steps / (_DEFAULT_STEPS * 2 / 3))
        return float(f"{_CONVERGED_K_SPACING / self.spacing * force * stepping:.3g}")

    @property
    def min_halo_particles(self) -> float:
        """The fewest particles with which a halo's mass converges, at this accuracy."""
        stepping = max(1, self.bend / (2 * _DEFAULT_BEND)) * max(1, _DEFAULT_STEPS / 2 / self.steps)
        softer = max(1, self.softening / _DEFAULT_SOFTENING)
        return _MIN_HALO_PARTICLES * softer**3 * stepping**1.5

    def particle_mass(self, cosmo: Values) -> float:
        """Return the mass of one particle, in solar masses."""
        return CRITICAL_DENSITY * (cosmo["omega_m"] - cosmo["omega_nu"]) * self.spacing**3

    @property
    def cpu_seconds(self) -> float:
        """The time on one core for the long steps, and for the short ones that halos need."""
        short = 2.4e-6 / (self.spacing**1.5 * math.sqrt(self.bend * self.softening))
        return self.particles**3 * (3e-7 * self.steps + min(short, 1e-5 * self.steps))

    @property
    def fold_factors(self) -> list[int]:
        """The factors by which the box is folded onto itself, to measure power beyond the mesh."""
        needed = HIGHEST_K * self.box / (2 * np.pi * self.shells)
        return [_FOLD**power for power in range(1 + max(0, math.ceil(math.log(needed, _FOLD))))]

    @property
    def kept_shells(self) -> list[tuple[int, int]]:
        """The spectrum's shells, each as an index in `fold_factors` and an index in that fold."""
        return [
            (index, shell)
            for index, fold in enumerate(self.fold_factors)
            for shell in range(self.shells // _FOLD if index else 0, self.shells)
            if 2 * np.pi / self.box * fold * (shell + 1) <= HIGHEST_K
        ]


class HaloFinding(Record):
    """How halos are defined.

    Attributes
    ----------
    linking_length
        Of friends-of-friends groups, in mean spacings.
    overdensity, reference
        A sphere has `overdensity` times the critical density at that redshift, or times the mean
        density of cold matter and baryons.
    fewest
        The number of particles in the smallest group of the catalogue.
    halo_statistics
        Whether to measure M200m, M500c and the bias too.
    """

    linking_length: Annotated[Number, Field(ge=0.1, le=0.3)] = 0.2
    overdensity: Annotated[Number, Field(ge=100, le=2500)] = 200.0
    reference: Literal["critical", "mean"] = "critical"
    fewest: Annotated[int, Field(ge=20)] = MIN_COUNTED
    halo_statistics: StrictBool = False

    @model_validator(mode="after")
    def _check_overdensity(self) -> Self:
        # A group's edge has this density over the mean (More et al. 2011).
        if min(self.contrasts(1).values()) < (edge := 0.653 / self.linking_length**3):
            raise ValueError(
                f"groups with this linking_length end at {edge:.0f} times the mean density, so "
                "several would share a sphere; raise linking_length or overdensity"
            )
        return self

    @property
    def columns(self) -> dict[str, str]:
        """The name and unit of each of a catalogue's columns."""
        return COLUMNS | MORE_COLUMNS if self.halo_statistics else COLUMNS

    def contrasts(self, cold_fraction: Any) -> dict[str, Any]:
        """Return each sphere's density over the mean, given the mean over the critical density."""
        own = {"so": self.overdensity / (cold_fraction if self.reference == "critical" else 1)}
        return own | {"m200m": 200, "m500c": 500 / cold_fraction} if self.halo_statistics else own


class TreePmJob(TreePmResolution, HaloFinding, NBodyKind):
    """The kind `treepm`.

    Attributes
    ----------
    twin
        What differs in a coarser run with the same phases.
    host_halos
        Whether to find the hosts of galaxies too, at the last output.
    """

    revision = 2

    realisations: Annotated[int, Field(strict=True, ge=1, le=MAX_REALISATIONS)] = 1
    fewest: Annotated[int, Field(ge=20, le=MIN_COUNTED)] = MIN_COUNTED
    twin: dict[Literal["particles", "steps", "softening", "bend"], int | Number] = {}
    host_halos: StrictBool = False

    @model_validator(mode="after")
    def _check_twin(self) -> Self:
        try:
            twin = self.twin_resolution
        except ValidationError as error:
            raise ValueError(first_problem(error, "twin").rstrip(".")) from None
        if twin and twin.particles >= self.particles:
            half = self.particles // 2
            raise ValueError(f"the twin must have fewer particles, as {{ particles = {half} }}")
        return self

    @property
    def twin_resolution(self) -> TreePmResolution | None:
        """The resolution of the twin, if there is one."""
        resolution = self.model_dump(include=set(TreePmResolution.model_fields))
        return TreePmResolution.model_validate(resolution | self.twin) if self.twin else None

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        z = inputs["wide_pk_cb"].axes[1]
        z = axes.redshifts(z.nodes[0], z.nodes[-1], step=0.225, min_nodes=3)
        for run in filter(None, (self, self.twin_resolution)):
            run.check_redshifts(z.values)
        self.check_input(inputs["wide_pk_cb"])
        multiples = [self.fold_factors[index] * (shell + 1) for index, shell in self.kept_shells]
        k, shells = self.k_axis(multiples), self.k_axis(range(1, self.shells + 1))
        thresholds = MIN_COUNTED * 10 ** np.arange(0, math.log10(self.particles**3 / 100), 0.05)
        sizes = Axis(name="particles", unit="", scale="log", nodes=np.rint(thresholds).tolist())

        def spectrum(name: str, description: str, run: TreePmResolution) -> Output:
            # Chaos moves particles anywhere within their halo, so each replica has new shot noise.
            x, shells = k.values * run.spacing, np.array(self.kept_shells)[:, 1] + 1
            chaos = x**2 / (x**2 + _CHAOTIC_K_SPACING**2) / (np.sqrt(np.pi) * shells)
            tolerance = _POWER_RTOL_FLOOR + _POWER_RTOL_SCATTER / run.particles**1.5
            rules = {"tolerance": tolerance, "replicas": ReplicaRules(chaos=chaos.tolist())}
            return Output(name=name, description=description, unit="Mpc^3", axes=(k, z), **rules)

        def counts(prefix: str, whose: str) -> Iterator[Output]:
            for name in ("fof", *self.contrasts(1)):
                description = f"{_COUNTED[name]} of at least so many {whose}"
                yield CountsOutput(
                    name=f"{prefix}{name}_counts", description=description, axes=(sizes, z)
                )

        bins = Axis(**dict(sizes) | {"nodes": sizes.nodes[::STEPS_IN_A_BIN]})
        rules = {"tolerance": _CATALOGUE_RTOL, "replicas": ReplicaRules(implied=True)}
        statistics = [
            Output(name=name, description=about, unit="", axes=(bins, z), positive=False, **rules)
            for name, about in _STATISTICS.items()
        ]
        slack = math.sqrt(max(1, self.bend / _MAX_STEADY_BEND))
        twins = [
            spectrum("twin_pk_cb", "Power of the twin", self.twin_resolution or self),
            *counts("twin_", "of the twin's particles"),
        ]
        typical_mass = self.particle_mass(TYPICAL_MODEL)
        hosts = host_outputs(self.box, self.particles, typical_mass, _CATALOGUE_RTOL, slack)
        return [
            spectrum("treepm_pk_cb", "Power of cold matter and baryons, with its shot noise", self),
            exact("treepm_linear_pk", "Power of its linear field, grown alike", "Mpc^3", shells, z),
            exact("treepm_k", "Mean wavenumber of each shell", "1/Mpc", k),
            exact("treepm_modes", "Modes in each shell", "", k),
            *counts("", "particles"),
            *(statistics if self.halo_statistics else ()),
            *(twins if self.twin else ()),
            *(hosts if self.host_halos else ()),
            TableOutput(
                name="halos",
                description="Halos at every output, with masses in cold matter and baryons",
                columns=tuple(self.columns.items()),
                most_rows=min(self._halo_bound(z), _MAX_HALOS),
                tolerance=_CATALOGUE_RTOL * slack,
                column_tolerances=column_tolerances(self.box, self.spacing, typical_mass, slack)[
                    : len(self.columns)
                ],
            ),
        ]

    def impossibilities(
        self, arrays: Arrays, outputs: Mapping[str, Output], point: Values
    ) -> Iterator[str]:
        sizes, z = (axis.values for axis in outputs["fof_counts"].axes)
        yield from impossible_shells("treepm", arrays, outputs)
        mass = self.particle_mass(point)
        limits = CatalogueLimits(self.box, self.particles**3, self.fewest, mass, (*self.columns,))
        yield from limits.impossibilities(arrays, outputs)
        if self.host_halos:
            most = outputs["host_halos"].shape[0]
            yield from impossible_hosts(arrays, most, self.box, self.particles, mass)
        if self.twin_resolution:
            grouped = sizes @ -np.diff(arrays["twin_fof_counts"], axis=0, append=0)
            if (grouped > self.twin_resolution.particles**3).any():
                yield "its twin_fof_counts hold more particles than the twin"
        for redshift in z[self._must_have_halos(arrays) & (arrays["fof_counts"][0] == 0)]:
            yield f"it has no halos at z = {redshift:g}, where its spectra say that many formed"

    def _must_have_halos(self, arrays: Arrays) -> Array:
        """Say at each redshift whether the run's spectra show that it must have formed halos.

        False leaves it open, as in a small or coarse box at early times.
        """
        linear = arrays["treepm_linear_pk"]
        k, modes = (arrays[name][: len(linear)] for name in ("treepm_k", "treepm_modes"))
        denser = max(1, 0.2 / self.linking_length) ** 3  # A short link finds only halos' cores.
        members = self.min_halo_particles * denser
        x = k * self.spacing * (3 * members / (4 * np.pi)) ** (1 / 3)
        window = 3 * (np.sin(x) - x * np.cos(x)) / x**3
        sigma = np.sqrt(modes * window**2 @ linear / self.box**3)
        collapsed = np.array([math.erfc(peak) for peak in _DELTA_C / (np.sqrt(2) * sigma)])
        # Halos are certain where Press and Schechter's collapsed mass would make 20 resolved ones.
        predicted = collapsed * self.particles**3 > 20 * members
        # At short wavelengths, P(k) times the number density is the size of a particle's group.
        # The range ends below 2 pi, where the starting lattice has a peak of its own.
        short = np.abs(arrays["treepm_k"] * self.spacing - 4) < 1
        group = arrays["treepm_pk_cb"][short].max(axis=0, initial=0) / self.spacing**3
        return predicted | (group > 40 * denser)  # The first halos appear at 3 to 10.

    def remark(self, inputs: Mapping[str, Output]) -> str:
        if self._halo_bound(self.outputs(inputs)[0].axes[1]) > _MAX_HALOS:
            return f"{super().remark(inputs)}; its catalogue keeps the {_MAX_HALOS} largest halos"
        return super().remark(inputs)

    def cost(self) -> float:
        return 2 + sum(run.cpu_seconds for run in (self, self.twin_resolution) if run)

    def memory(self) -> int:
        return 500 + math.ceil(140 * self.particles**3 / 1e6)

    def device_memory(self) -> int:
        """Count the mesh of eight cells a particle as `pm` does, the forces and the trees."""
        return CUDA_MEGABYTES + math.ceil(280 * self.particles**3 / 1e6)

    def disk(self) -> int:
        """Return the megabytes of two checkpoints, which also hold the halos found so far."""
        return super().disk() + 2 * math.ceil(64 * self.particles**3 / self.fewest / 1e6)

    def _halo_bound(self, z: Axis) -> int:
        return math.ceil(_HALO_BOUND * len(z.nodes) * self.particles**3 / self.fewest)
