"""The job that simulates a light cone, and the one that averages its realisations' statistics."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import combinations_with_replacement
from operator import attrgetter
from typing import Annotated

import numpy as np
from pydantic import Field, JsonValue, StrictBool

from emuherd.arrays import Array, Arrays, Values
from emuherd.errors import InputError
from emuherd.jobs.kind import MAX_REALISATIONS, JobKind
from emuherd.jobs.outputs import MapOutput, Output
from emuherd.jobs.simulations.particles import NBodyKind
from emuherd.jobs.sky import layers
from emuherd.jobs.sky.settings import MAX_BINS, SkySettings
from emuherd.observables import Axis
from emuherd.sky import statistics
from emuherd.sky.healpix import Sphere

#: Rounding moves a few particles to other pixels, and so a few pixels and peaks to other bins.
_SPECTRUM_RTOL, _STRAY_PIXELS = 2e-3, 6
#: A map must give its own statistics within this share of their tolerance.
_OWN_SHARE = 0.1
#: By default a map is smoothed by this many arcminutes, over the highest multipole.
_SMOOTHING_ELL = 11_000
#: The boxes of any universe that surveys allow are at least this share of the typical ones.
_SMALLEST_BOX_SHARE = 0.55


class SkyJob(SkySettings, NBodyKind):
    """The kind `sky`.

    Attributes
    ----------
    smoothing
        The full width in arcminutes of the Gaussian before the one-point statistics.
    keep_maps
        Whether the maps are results too, and not only their statistics.
    """

    revision = 1
    reads = ("wide_pk_cb", "linear_pk")

    realisations: Annotated[int, Field(strict=True, ge=1, le=MAX_REALISATIONS)] = 1
    paired: StrictBool = False
    smoothing: Annotated[float, Field(gt=0, le=600)] | None = None
    keep_maps: StrictBool = True

    @cached_property
    def typical_layers(self) -> list[layers.ConeLayer]:
        """Its layers in a typical universe. Those of any other differ in their lengths alone."""
        return layers.choose_layers(self, layers.TYPICAL_BACKGROUND)

    @property
    def accuracy(self) -> layers.Accuracy:
        """That of its worst bin, between the multipoles that all bins reach."""
        typical = self, layers.TYPICAL_BACKGROUND, self.typical_layers
        each = [own for z in self.mean_redshifts if (own := layers.accuracy(*typical, z))]
        if len(each) < self.bins:
            raise InputError(
                "Its boxes give spectra at too few multipoles; raise nside, or leave out the "
                "nearest sources."
            )
        lowest, highest, percents = zip(*each, strict=True)
        return layers.Accuracy(max(lowest), min(highest), max(percents))

    @property
    def band_edges(self) -> Array:
        return statistics.band_edges(*self.accuracy[:2])

    @property
    def fwhm(self) -> float:
        return self.smoothing or float(f"{_SMOOTHING_ELL / self.highest_multipole:.2g}")

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        spectrum, run = (
            inputs["wide_pk_cb"],
            min(self.typical_layers, key=attrgetter("spacing")).run,
        )
        if spectrum.axes[1].nodes[0] > 0 or spectrum.axes[1].nodes[-1] < self.depth:
            raise InputError(f"Its cone needs the camb job's z from 0 to {self.depth:.3g} or more.")
        run.model_copy(update={"box": _SMALLEST_BOX_SHARE * run.box}).check_input(spectrum)
        maps = [
            MapOutput(name=name, description=about, unit=unit, nside=self.nside)
            for name, (about, unit) in self._maps().items()
        ]
        return [*self.statistics("sky_"), *(maps if self.keep_maps else ())]

    def statistics(self, prefix: str) -> Iterator[Output]:
        """Describe the maps' statistics, under names that begin with `prefix`."""
        edges = self.band_edges
        middles = np.sqrt(edges[:-1] * (edges[1:] - 1)).round(1).tolist()
        ell = (Axis(name="ell", unit="", scale="log", nodes=middles),)
        spectrum = {"axes": ell, "tolerance": _SPECTRUM_RTOL}
        for pair in combinations_with_replacement(range(self.bins), 2):
            about = f"Band powers of the convergence{self._of(*pair)}"
            name, crossed = f"{prefix}kappa_cl{self.suffix(*pair)}", pair[0] != pair[1]
            sign = {"positive": False, "measure": "typical"} if crossed else {}
            yield Output(name=name, description=about, unit="", **spectrum, **sign)
        about = "Band powers of the kinetic SZ effect from within the cone"
        yield Output(name=f"{prefix}ksz_cl", description=about, unit="uK^2", **spectrum)
        # A smoothed map has about this many independent patches, and peaks in its fullest bin.
        patches = min(12 * self.nside**2, 41_253 * (60 / self.fwhm) ** 2)
        for index in range(self.bins):
            smoothed = f"the convergence{self._of(index)}, smoothed by {self.fwhm:g} arcminutes"
            for name, about, unit, bins, most in (
                ("skewness", "Skewness of", "", None, patches),
                ("pdf", "One-point distribution of", "", statistics.VALUE_EDGES, patches / 5),
                (
                    "peaks",
                    "Peaks in a unit of height of",
                    "1/deg^2",
                    statistics.PEAK_EDGES,
                    patches / 150,
                ),
            ):
                yield Output(
                    name=f"{prefix}kappa_{name}{self.suffix(index)}",
                    description=f"{about} {smoothed}",
                    unit=unit,
                    axes=() if bins is None else (_heights(bins),),
                    positive=False,
                    measure="typical",
                    tolerance=0.01 + _STRAY_PIXELS / most,
                )

    def spectra_of(self, maps: Arrays, threads: int = 1) -> dict[str, Array]:
        """Measure the band powers of the maps."""
        sphere, edges = Sphere(self.nside, int(self.band_edges[-1]), threads), self.band_edges
        *kappa, ksz = (sphere.analyse(maps[name], iterations=0) for name in self._maps())
        found = {"sky_ksz_cl": statistics.band_powers(sphere, ksz, ksz, edges)}
        for i, j in combinations_with_replacement(range(self.bins), 2):
            powers = statistics.band_powers(sphere, kappa[i], kappa[j], edges)
            found[f"sky_kappa_cl{self.suffix(i, j)}"] = powers
        return found

    def impossible_maps(self, maps: Arrays, arrays: Arrays) -> Iterator[str]:
        for name, measured in self.spectra_of(maps).items():
            allowed = _OWN_SHARE * _SPECTRUM_RTOL * np.abs(measured).max()
            if not (np.abs(arrays[name] - measured) <= allowed).all():
                yield f"its {name} is not that of its maps"

    def impossibilities(
        self, arrays: Arrays, outputs: Mapping[str, Output], point: Values
    ) -> Iterator[str]:
        for name, values in arrays.items():
            if (
                name.startswith(("sky_kappa_pdf", "sky_kappa_peaks"))
                and values.min() < -0.01 * values.max()
            ):
                yield f"its {name} is negative"

    def remark(self, inputs: Mapping[str, Output]) -> str:
        lowest, highest, percent = self.accuracy
        return (
            f"{super().remark(inputs)}; its spectra are good to about {percent}%, from ell = "
            f"{lowest} to {highest}"
        )

    def provenance(self, fixed: Mapping[str, float]) -> dict[str, JsonValue]:
        return super().provenance(fixed) | {
            "sky_band_edges": self.band_edges.tolist(),
            "sky_error_percent": self.accuracy.percent,
        }

    def cost(self) -> float:
        runs = sum(layers.layer_seconds(self, layer) for layer in self.typical_layers)
        return runs + layers.transform_seconds(self)

    def memory(self) -> int:
        return layers.megabytes(self, self.typical_layers[0].run.memory())

    def device_memory(self) -> int:
        return self.typical_layers[0].run.device_memory() + math.ceil(96e-6 * self.nside**2)

    def disk(self) -> int:
        """Count two checkpoints, each with the maps, and the finished maps."""
        maps = math.ceil(48e-6 * self.nside**2 * (self.bins + 1))
        return self.typical_layers[0].run.disk() + 3 * maps

    def _maps(self) -> dict[str, tuple[str, str]]:
        kappa = {
            f"kappa_map{self.suffix(index)}": (f"Convergence{self._of(index)}", "")
            for index in range(self.bins)
        }
        return kappa | {"ksz_map": ("Kinetic SZ effect", "uK")}

    def _of(self, *indices: int) -> str:
        redshifts = (f"{self.mean_redshifts[index]:.3g}" for index in sorted(set(indices)))
        return f" for sources at z = {' and '.join(redshifts)}"


def _heights(edges: Array) -> Axis:
    return Axis(name="nu", unit="", scale="linear", nodes=((edges[1:] + edges[:-1]) / 2).tolist())


def _all_statistics() -> tuple[str, ...]:
    """The names that a job's statistics may have, with any number of bins."""
    numbers = range(1, MAX_BINS + 1)
    pairs = ["", *(f"_{i}_{j}" for i, j in combinations_with_replacement(numbers, 2))]
    singles = ["", *(f"_{number}" for number in numbers)]
    one_point = (
        f"sky_kappa_{name}{end}" for name in ("skewness", "pdf", "peaks") for end in singles
    )
    return (*(f"sky_kappa_cl{end}" for end in pairs), *one_point)


class SkyStatisticsJob(JobKind):
    """The kind `sky_statistics`: the mean of each statistic over a `sky` job's realisations."""

    revision = 1
    parameters = ()
    reads = ("sky_ksz_cl",)
    gathers = _all_statistics()

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        if not isinstance(source := inputs["sky_ksz_cl"].source, SkyJob):
            raise InputError("It needs a job of the kind 'sky'.")
        return [each.model_copy(update={"tolerance": 1e-9}) for each in source.statistics("")]

    def cost(self) -> float:
        return 0.01

    def memory(self) -> int:
        return 300
