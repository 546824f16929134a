"""Choose the boxes of a light cone, and estimate their time and memory.

A multipole ell is the wavenumber ell / chi at the distance chi. So the cone is cut into *layers*,
each half as far as the one behind, and each is filled with copies of a box half as large.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Values
from emuherd.jobs.simulations.pm import PmJob
from emuherd.jobs.sky.settings import SkySettings
from emuherd.physics.background import comoving_distance, redshift_at

#: The number of layers follows from this universe, so that it is the same in all of a campaign.
TYPICAL_BACKGROUND = {"omega_m": 0.143, "omega_nu": 0.0, "h": 0.68, "w0": -1.0, "wa": 0.0}
#: The particles' spacing at a layer's far side, times the highest wavenumber that is wanted there:
#: what is aimed at, and the most.
_K_SPACING, _MOST_K_SPACING = 0.6, 0.7
#: The multipole of a box's longest wave at its layer's far side, unless that needs more particles.
_FUNDAMENTAL = 17
#: The particles along a box's side. Their meshes transform quickly, and the last needs 5.5 GB.
_SIZES = (16, 24, 32, 48, 64, 96, 128, 160, 192, 256, 320, 384, 448)
#: The innermost layer reaches this share of the way to the nearest bin's sources, unless its box
#: would then be under `_SMALLEST_BOX` Mpc, which is no fair sample of the universe.
_INNERMOST, _SMALLEST_BOX = 0.3, 150.0
#: The spectrum is trusted from this multiple of the boxes' fundamental multipole.
_FUNDAMENTALS_LOST = 1.4
#: Within this share of the innermost layer's radius, shot noise rules the highest multipoles.
_UNRESOLVED = 1 / 4
_STEPS_TO_TODAY = 30
#: On one core: for each particle that crosses the cone, and for each pixel of each shell.
_CROSSING_SECONDS, _PIXEL_SECONDS, _SHELLS_IN_A_LAYER = 7e-9, 2e-8, 20


@dataclass(frozen=True)
class ConeLayer:
    """The part of a light cone between two comoving distances in Mpc, and the run that fills it.

    Attributes
    ----------
    field
        Layers with the same number have the same box and phases.
    """

    near: float
    far: float
    run: PmJob
    field: int

    @property
    def crossings(self) -> float:
        """The number of particles that cross the cone in it."""
        return 4 / 3 * np.pi * (self.far**3 - self.near**3) / self.spacing**3

    @property
    def resolved_from(self) -> float:
        """Its near side, but for the innermost layer, whose nearest particles are too sparse."""
        return self.near or _UNRESOLVED * self.far

    @property
    def spacing(self) -> float:
        return self.run.box / self.run.particles


@dataclass(frozen=True)
class FixedBox:
    """A box that all layers must use up to the distance `far`, because galaxies lie in it."""

    side: float
    far: float


def choose_layers(
    sky: SkySettings, cosmo: Values, fixed: FixedBox | None = None
) -> list[ConeLayer]:
    """Return the layers, from the farthest."""
    particles = _nearest_size(2 * np.pi * sky.highest_multipole / (_FUNDAMENTAL * _K_SPACING))
    # That of the particles' spacing, at a layer's far side.
    angle = min(2 * np.pi / (_FUNDAMENTAL * particles), _MOST_K_SPACING / sky.highest_multipole)
    edges = comoving_distance(cosmo, sky.depth) / 2.0 ** np.arange(_count(sky, particles * angle))
    if fixed:  # It takes the place of an edge near it, rather than make a thin layer.
        kept = [edge for edge in edges[1:] if not 0.75 < edge / fixed.far < 1.15]
        edges = np.unique([max(edges[0], fixed.far), fixed.far, *kept])[::-1]
    layers = []
    for number, (far, near) in enumerate(zip(edges, [*edges[1:], 0.0], strict=True), 1):
        box, size = particles * angle * far, particles
        if fixed and far <= fixed.far:
            box, number = fixed.side, 0
            size = next(
                (n for n in _SIZES if n * _MOST_K_SPACING >= box * sky.highest_multipole / far),
                _SIZES[-1],
            )
        steps = _steps(float(redshift_at(cosmo, near)))
        run = PmJob(particles=size, mesh=2 * size, box=box, steps=steps)
        layers.append(ConeLayer(float(near), float(far), run, number))
    return layers


def trusted_multipoles(
    sky: SkySettings, cosmo: Values, layers: Sequence[ConeLayer]
) -> tuple[int, int]:
    """Return the range of ell in which the layers give every bin's spectrum to about 5%."""
    fundamental = max(2 * np.pi * layer.far / layer.run.box for layer in layers)
    nearest = _INNERMOST * float(comoving_distance(cosmo, sky.mean_redshifts.min()))
    resolved = min(_MOST_K_SPACING * layer.far / layer.spacing for layer in layers)
    resolved *= min(1, nearest / layers[-1].far)
    return math.ceil(_FUNDAMENTALS_LOST * fundamental), min(sky.highest_multipole, round(resolved))


def layer_seconds(sky: SkySettings, layer: ConeLayer) -> float:
    """Estimate a layer's time on one core."""
    shells = _SHELLS_IN_A_LAYER * _PIXEL_SECONDS * 12 * sky.nside**2 * (1 + sky.bins / 4)
    return layer.run.cost() + _CROSSING_SECONDS * layer.crossings + shells


def transform_seconds(sky: SkySettings) -> float:
    """Estimate the time on one core of what is done with the finished maps."""
    return 3e-8 * sky.nside**3 * sky.bins


def megabytes(sky: SkySettings, of_runs: int) -> int:
    """Estimate the peak memory: of a run with a shell and the maps, or of the maps' transforms."""
    million_pixels = 12e-6 * sky.nside**2
    running = of_runs + million_pixels * (32 + 4 * sky.bins)
    return math.ceil(max(running, 400 + million_pixels * (110 + 16 * sky.bins)))


def _count(sky: SkySettings, box_over_distance: float) -> int:
    far, nearest = comoving_distance(
        TYPICAL_BACKGROUND, np.array([sky.depth, sky.mean_redshifts.min()])
    )
    wanted = math.ceil(math.log2(far / (_INNERMOST * nearest)))
    return 1 + max(0, min(wanted, math.floor(math.log2(box_over_distance * far / _SMALLEST_BOX))))


def _nearest_size(particles: float) -> int:
    return min(_SIZES, key=lambda size: abs(math.log(size / particles)))


def _steps(final_z: float) -> int:
    """As many as a run to today takes up to this redshift, in steps even in ln(a + 0.1)."""
    return round(
        _STEPS_TO_TODAY * math.log((1 / (1 + final_z) + 0.1) / 0.15) / math.log(1.1 / 0.15)
    )
