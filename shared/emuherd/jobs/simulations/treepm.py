"""The high-resolution job: one run with a short-range force, its spectra and its halos."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from emuherd.arrays import Array, Arrays, Values
from emuherd.errors import first_problem
from emuherd.jobs import axes
from emuherd.jobs.kind import MOST_REALISATIONS
from emuherd.jobs.outputs import CountsOutput, Output, TableOutput
from emuherd.jobs.replica_rules import ReplicaRules
from emuherd.jobs.simulations.catalogue import COLUMNS, CatalogueLimits, column_tolerances
from emuherd.jobs.simulations.particles import NBodyKind, ParticleLoad, exact, impossible_shells
from emuherd.observables import Axis
from emuherd.physics.constants import CRITICAL_DENSITY
from emuherd.schema import Number, Record

#: Spectra are measured up to this k, in 1/Mpc.
HIGHEST_K = 10.0
#: Counts are complete from this many particles.
FEWEST_COUNTED = 100

_FOLD = 3
_STEPS, _SOFTENING, _BEND = 60, 0.08, 0.05
#: With those, spectra converge up to this k times the mean spacing.
_REACH = 3.2
_RESOLVED = 200
#: Halos of over n particles are about 0.04 / n of all the particles, at the most.
_ROOM, _MOST_HALOS = 0.08, 200_000
#: Rounding differs between processors, and orbits are chaotic. The spectrum then moves as a whole,
#: by less for more particles, and shell by shell from about this k times the spacing.
_ROUNDING, _MERGERS, _REDRAWN = 3e-3, 9.0, 3.5
_CATALOGUE = 0.03
#: With longer steps than these, close encounters scatter particles, and replicas part further.
_STEADY_BEND = 0.3
_TYPICAL = {"omega_m": 0.14, "omega_nu": 0.0}
#: The linear contrast at which a sphere collapses.
_COLLAPSE = 1.686
#: A run has halos for certain where Press and Schechter's mass in resolved ones would make so many.
_CERTAIN = 20
#: So it has, where its short waves have this many times the shot noise. Halos appear from 3 to 10.
_CLUMPED = 40


class HighResolution(ParticleLoad):
    particles: Annotated[int, Field(ge=16, le=1024)] = 128
    box: Annotated[float, Field(ge=10, le=10_000)] = 162.5
    steps: Annotated[int, Field(ge=1, le=1000)] = _STEPS
    #: Each particle is a uniform ball of this radius, in mean spacings.
    softening: Annotated[Number, Field(ge=0.01, le=0.5)] = _SOFTENING
    #: Steps are divided until the force bends a path by under this many softening lengths in one.
    bend: Annotated[Number, Field(ge=0.01, le=100)] = _BEND

    @property
    def mesh(self) -> int:
        return 2 * self.particles

    @property
    def spacing(self) -> float:
        return self.box / self.particles

    @property
    def converged_to(self) -> float:
        """The k up to which its power is good to about 2%, in 1/Mpc."""
        short = min(1, _SOFTENING / self.softening, (self.softening / _SOFTENING) ** 0.5)
        stepping = min(1, (_BEND / self.bend) ** 0.5, self.steps / (_STEPS * 2 / 3))
        return float(f"{_REACH / self.spacing * short * stepping:.3g}")

    @property
    def min_halo_particles(self) -> float:
        """The fewest particles of a halo whose masses it gets right: more, if it is coarser."""
        stepping = max(1, self.bend / (2 * _BEND)) * max(1, _STEPS / 2 / self.steps)
        return _RESOLVED * max(1, self.softening / _SOFTENING) ** 3 * stepping**1.5

    @property
    def kept(self) -> list[tuple[int, int]]:  # OLD NAME
        return self.kept_shells

    @property
    def folds(self) -> list[int]:  # OLD NAME
        return self.fold_factors

    @property
    def effort(self) -> float:  # OLD NAME
        return self.cpu_seconds

    @property
    def resolved(self) -> float:  # OLD NAME
        return self.min_halo_particles

    def particle_mass(self, cosmo: Values) -> float:
        return CRITICAL_DENSITY * (cosmo["omega_m"] - cosmo["omega_nu"]) * self.spacing**3

    @property
    def cpu_seconds(self) -> float:
        """Seconds: for the long steps, and for the short ones that halos need."""
        short = 2.4e-6 / (self.spacing**1.5 * math.sqrt(self.bend * self.softening))
        return self.particles**3 * (3e-7 * self.steps + min(short, 1e-5 * self.steps))

    @property
    def fold_factors(self) -> list[int]:
        """How many times over the box is folded, for each stretch of k."""
        beyond = HIGHEST_K * self.box / (2 * np.pi * self.shells)
        return [_FOLD**power for power in range(1 + max(0, math.ceil(math.log(beyond, _FOLD))))]

    @property
    def kept_shells(self) -> list[tuple[int, int]]:
        """The spectrum's shells: each as the place of a fold, and its own place in that fold."""
        return [
            (place, shell)
            for place, fold in enumerate(self.fold_factors)
            for shell in range(self.shells // _FOLD if place else 0, self.shells)
            if 2 * np.pi / self.box * fold * (shell + 1) <= HIGHEST_K
        ]


class HaloFinding(Record):
    #: In mean spacings.
    linking_length: Annotated[Number, Field(ge=0.1, le=0.3)] = 0.2
    overdensity: Annotated[Number, Field(ge=100, le=2500)] = 200.0
    #: The density that it multiplies, at that redshift. The mean is of cold matter and baryons.
    reference: Literal["critical", "mean"] = "critical"
    #: The particles of the smallest group in the catalogue.
    fewest: Annotated[int, Field(ge=20)] = FEWEST_COUNTED

    @model_validator(mode="after")
    def _apart(self) -> Self:
        # A group's edge has this density over the mean (More et al. 2011).
        if self.overdensity < (edge := 0.653 / self.linking_length**3):
            raise ValueError(
                f"groups with this linking_length end at {edge:.0f} times the mean density, so "
                "several would share a sphere; raise linking_length or overdensity"
            )
        return self

    def contrast(self, cold: Any) -> Any:
        """A sphere's density over the mean, when that is this share of the critical one."""
        return self.overdensity / (cold if self.reference == "critical" else 1)


class TreePmJob(HighResolution, HaloFinding, NBodyKind):
    revision = 1

    realisations: Annotated[int, Field(strict=True, ge=1, le=MOST_REALISATIONS)] = 1
    fewest: Annotated[int, Field(ge=20, le=FEWEST_COUNTED)] = FEWEST_COUNTED
    #: What differs in a coarser run with the same box and phases.
    twin: dict[Literal["particles", "steps", "softening", "bend"], int | Number] = {}

    @model_validator(mode="after")
    def _coarser(self) -> Self:
        try:
            coarser = self.twin_resolution
        except ValidationError as error:
            raise ValueError(first_problem(error, "twin").rstrip(".")) from None
        if coarser and coarser.particles >= self.particles:
            half = self.particles // 2
            raise ValueError(f"the twin must have fewer particles, as {{ particles = {half} }}")
        return self

    @property
    def twin_resolution(self) -> HighResolution | None:
        own = self.model_dump(include=set(HighResolution.model_fields))
        return HighResolution.model_validate(own | self.twin) if self.twin else None

    @property
    def coarser(self) -> HighResolution | None:  # OLD NAME
        return self.twin_resolution

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        z = inputs["wide_pk_cb"].axes[1]
        z = axes.redshifts(z.nodes[0], z.nodes[-1], step=0.225, fewest=3)
        for run in filter(None, (self, self.twin_resolution)):
            run.check_redshifts(z.values)
        self.check_input(inputs["wide_pk_cb"])
        numbers = [self.fold_factors[place] * (shell + 1) for place, shell in self.kept_shells]
        k, shells = self.axis(numbers), self.axis(range(1, self.shells + 1))
        thresholds = FEWEST_COUNTED * 10 ** np.arange(0, math.log10(self.particles**3 / 100), 0.05)
        sizes = Axis(name="particles", unit="", scale="log", nodes=np.rint(thresholds).tolist())

        def spectrum(name: str, description: str, run: HighResolution) -> Output:
            # A halo's particles end up anywhere in it, which draws its shot noise anew.
            x, shells = k.values * run.spacing, np.array(self.kept_shells)[:, 1] + 1
            chaos = x**2 / (x**2 + _REDRAWN**2) / (np.sqrt(np.pi) * shells)
            own = {
                "tolerance": _ROUNDING + _MERGERS / run.particles**1.5,
                "replicas": ReplicaRules(chaos=chaos.tolist()),
            }
            return Output(name=name, description=description, unit="Mpc^3", axes=(k, z), **own)

        def counts(name: str, description: str) -> Output:
            return CountsOutput(name=name, description=description, axes=(sizes, z))

        slack = math.sqrt(max(1, self.bend / _STEADY_BEND))
        twins = [
            spectrum("twin_pk_cb", "Power of the twin", self.twin_resolution or self),
            counts("twin_fof_counts", "The twin's groups of at least so many of its particles"),
            counts("twin_so_counts", "The twin's spheres of at least so many of its particles"),
        ]
        return [
            spectrum("treepm_pk_cb", "Power of cold matter and baryons, with its shot noise", self),
            exact("treepm_linear_pk", "Power of its linear field, grown alike", "Mpc^3", shells, z),
            exact("treepm_k", "Mean wavenumber of each shell", "1/Mpc", k),
            exact("treepm_modes", "Modes in each shell", "", k),
            counts("fof_counts", "Friends-of-friends groups of at least so many particles"),
            counts("so_counts", "Overdensity spheres of at least so many particles"),
            *(twins if self.twin else ()),
            TableOutput(
                name="halos",
                description="Halos at every output, with masses in cold matter and baryons",
                columns=tuple(COLUMNS.items()),
                most_rows=min(self._room(z), _MOST_HALOS),
                tolerance=_CATALOGUE * slack,
                column_tolerances=column_tolerances(
                    self.box, self.spacing, self.particle_mass(_TYPICAL), slack
                ),
            ),
        ]

    def impossibilities(
        self, arrays: Arrays, outputs: Mapping[str, Output], point: Values
    ) -> Iterator[str]:
        sizes, z = (axis.values for axis in outputs["fof_counts"].axes)
        yield from impossible_shells("treepm", arrays, outputs)
        limits = CatalogueLimits(
            box=self.box,
            particles=self.particles**3,
            fewest=self.fewest,
            particle_mass=self.particle_mass(point),
            sizes=sizes,
            z=z,
            most_rows=outputs["halos"].shape[0],
        )
        yield from limits.impossibilities(arrays["halos"], arrays)
        if self.twin_resolution:
            grouped = sizes @ -np.diff(arrays["twin_fof_counts"], axis=0, append=0)
            if (grouped > self.twin_resolution.particles**3).any():
                yield "its twin_fof_counts hold more particles than the twin"
        for redshift in z[self._must_have_halos(arrays) & (arrays["fof_counts"][0] == 0)]:
            yield f"it has no halos at z = {redshift:g}, where its spectra say that many formed"

    def _must_have_halos(self, arrays: Arrays) -> Array:
        """At each redshift. False leaves it open, as in a small or coarse box at early times."""
        linear = arrays["treepm_linear_pk"]
        k, modes = (arrays[name][: len(linear)] for name in ("treepm_k", "treepm_modes"))
        denser = max(1, 0.2 / self.linking_length) ** 3  # A short link finds only halos' cores.
        members = self.min_halo_particles * denser
        x = k * self.spacing * (3 * members / (4 * np.pi)) ** (1 / 3)
        window = 3 * (np.sin(x) - x * np.cos(x)) / x**3
        sigma = np.sqrt(modes * window**2 @ linear / self.box**3)
        collapsed = np.array([math.erfc(each) for each in _COLLAPSE / (np.sqrt(2) * sigma)])
        predicted = collapsed * self.particles**3 > _CERTAIN * members
        # At short wavelengths, P(k) times the number density is the size of a particle's group.
        # The range ends below 2 pi, where the starting lattice has a peak of its own.
        short = np.abs(arrays["treepm_k"] * self.spacing - 4) < 1
        group = arrays["treepm_pk_cb"][short].max(axis=0, initial=0) / self.spacing**3
        return predicted | (group > _CLUMPED * denser)

    def remark(self, inputs: Mapping[str, Output]) -> str:
        cut = self._room(self.outputs(inputs)[0].axes[1]) > _MOST_HALOS
        return (
            super().remark(inputs) + cut * f"; its catalogue keeps the {_MOST_HALOS} largest halos"
        )

    def cost(self) -> float:
        return 2 + sum(run.cpu_seconds for run in (self, self.twin_resolution) if run)

    def memory(self) -> int:
        return 500 + math.ceil(140 * self.particles**3 / 1e6)

    def disk(self) -> int:
        """Checkpoints hold the halos so far as well."""
        return super().disk() + 2 * math.ceil(64 * self.particles**3 / self.fewest / 1e6)

    def _room(self, z: Axis) -> int:
        return math.ceil(_ROOM * len(z.nodes) * self.particles**3 / self.fewest)
