"""A halo catalogue's columns: what they can hold, and how closely honest replicas agree in them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.jobs.outputs import Output
from emuherd.jobs.replica_rules import ColumnTolerance

#: Each column's name and unit.
COLUMNS = {
    "redshift": "",
    **dict.fromkeys(("x", "y", "z"), "Mpc"),
    **dict.fromkeys(("vx", "vy", "vz"), "km/s"),
    "fof_mass": "Msun",
    "so_mass": "Msun",
    "concentration": "",
    "particles": "",
}
#: The further columns of a run with `halo_statistics`.
MORE_COLUMNS = {"m200m_mass": "Msun", "m500c_mass": "Msun", "bias": ""}
#: The ways to define a halo's mass. Each has a column NAME_mass, and an output NAME_counts.
DEFINITIONS = ("fof", "so", "m200m", "m500c")
#: A bias is measured on the waves up to this k, in 1/Mpc.
BIAS_KMAX = 0.06
#: Statistics are in bins that span so many of the counts' steps in size.
STEPS_IN_A_BIN = 4
#: Where a concentration is measured at all, it lies between these. Elsewhere it is 0.
CONCENTRATIONS = (1, 40)

#: A concentration needs so many particles, and a radius of so many softening lengths. A cut on the
#: scale radius itself would keep only the low ones.
_MIN_PARTICLES, _MIN_SOFTENINGS = 500, 8
MAX_SPEED = 30_000  # km/s, a tenth of light's speed.
_MAX_BIAS = 10_000
_POSITION_RTOL = 1e-5  # Positions are in single precision.


def least_for_concentration(contrast: Any, softening: float) -> Any:
    """Return the fewest particles with which a sphere of this contrast has a concentration."""
    return np.maximum(_MIN_PARTICLES, 4 / 3 * np.pi * contrast * (_MIN_SOFTENINGS * softening) ** 3)


def column_tolerances(
    box: float, spacing: float, particle_mass: float, slack: float
) -> tuple[ColumnTolerance, ...]:
    """Return the tolerance of each of the `COLUMNS` and `MORE_COLUMNS`, times `slack`.

    About 95% of an honest replica's halos are within these in all columns at once. `box` and the
    mean particle `spacing` are in Mpc, and `particle_mass` is in solar masses.
    """

    def within(absolute: float, relative: float = 0, period: float = 0) -> ColumnTolerance:
        return ColumnTolerance(absolute=slack * absolute, relative=slack * relative, period=period)

    return (
        ColumnTolerance(absolute=1e-3),
        *[within(spacing / 2, period=box)] * 3,
        *[within(50, 0.2)] * 3,
        *[within(10 * particle_mass, 0.3)] * 2,
        within(1, 0.4),
        within(10, 0.3),
        *[within(10 * particle_mass, 0.4)] * 2,
        within(1, 0.2),
    )


@dataclass(frozen=True)
class CatalogueLimits:
    """What a run's settings and cosmology fix about its catalogue.

    Attributes
    ----------
    particles, fewest
        The number of particles in the whole box, and in the smallest group that is listed.
    """

    box: float
    particles: int
    fewest: int
    particle_mass: float
    columns: tuple[str, ...]

    def impossibilities(self, arrays: Arrays, outputs: Mapping[str, Output]) -> Iterator[str]:
        """Yield a clause for each impossible thing in a result's catalogue."""
        rows, (sizes, z) = arrays["halos"], (axis.values for axis in outputs["fof_counts"].axes)
        halos = dict(zip(self.columns, rows.T, strict=True))
        for column, (possible, expected) in self._column_checks(halos, z).items():
            if not possible.all():
                yield f"its halos hold a {column} that is not {expected}"
        if len(np.unique(rows[:, :7], axis=0)) < len(rows):
            yield "its halos list one halo twice"
        at_z = (halos["redshift"][:, None] == z).astype(float)
        if (halos["particles"] @ at_z > self.particles).any():
            yield "its halos hold more particles than the box"
        for name, listed in count_halos(halos, self.particle_mass, sizes, z).items():
            unlisted = arrays[name] - listed
            # Only a full table may leave out its smallest halos.
            if (unlisted < 0).any() or (unlisted.any() and len(rows) < outputs["halos"].shape[0]):
                yield f"its halos are not those that its {name} count"
        if "bias" in halos and outputs["halos"].shape[0]:  # An export may leave the table out.
            for name, listed in binned_statistics(halos, self.particle_mass, sizes, z).items():
                if not np.allclose(arrays[name], listed, rtol=1e-9):
                    yield f"its {name} is not that of its halos"

    def _column_checks(self, halos: Arrays, z: Array) -> dict[str, tuple[Array, str]]:
        """Return for each column which rows hold a possible value, and what such a value is."""
        members, concentration = halos["particles"], halos["concentration"]
        in_group, in_spheres = halos["fof_mass"] / self.particle_mass, {}
        for column in halos.keys() & {f"{name}_mass" for name in DEFINITIONS[1:]}:
            inside = halos[column] / self.particle_mass
            in_spheres[column] = np.isclose(inside, np.rint(inside).clip(0, self.particles), 1e-9)
        low, high = CONCENTRATIONS
        in_box = {x: np.abs(halos[x] / self.box - 0.5) <= 0.5 + _POSITION_RTOL for x in "xyz"}
        slow = {v: np.abs(halos[v]) < MAX_SPEED for v in ("vx", "vy", "vz")}
        return {
            "redshift": (np.isin(halos["redshift"], z), "one of the run's outputs"),
            **{name: (possible, "in the box") for name, possible in in_box.items()},
            **{name: (possible, f"below {MAX_SPEED} km/s") for name, possible in slow.items()},
            "particles": (
                (members == np.rint(members)) & (members >= self.fewest),
                f"a whole number of at least {self.fewest}",
            ),
            "fof_mass": (np.isclose(in_group, members, rtol=1e-9), "that of the group's particles"),
            **{
                column: (possible, "that of some of the box's particles")
                for column, possible in in_spheres.items()
            },
            "concentration": (
                (concentration == 0) | ((concentration >= low) & (concentration <= high)),
                f"0, or from {low} to {high}",
            ),
            "bias": (np.abs(halos.get("bias", 0)) < _MAX_BIAS, f"below {_MAX_BIAS}"),
        }


def count_halos(halos: Arrays, particle_mass: float, sizes: Array, z: Array) -> dict[str, Array]:
    """Count the groups and the spheres with at least each size, in arrays of shape (sizes, z)."""
    at_z = (halos["redshift"][:, None] == z).astype(float)
    defined = (name for name in DEFINITIONS if f"{name}_mass" in halos)
    members = {name: np.rint(halos[f"{name}_mass"] / particle_mass) for name in defined}
    return {f"{name}_counts": (n >= sizes[:, None]) @ at_z for name, n in members.items()}


def binned_statistics(
    halos: Arrays, particle_mass: float, sizes: Array, z: Array
) -> dict[str, Array]:
    """Return the median concentration and the mean bias by `so_mass`, each of shape (bins, z).

    The bins begin at every `STEPS_IN_A_BIN` of the sizes. An empty one has 0.
    """
    edges = sizes[::STEPS_IN_A_BIN]
    bins = edges.searchsorted(np.rint(halos["so_mass"] / particle_mass), side="right") - 1
    concentrations, biases = np.zeros((2, len(edges), len(z)))
    for column, redshift in enumerate(z):
        now = halos["redshift"] == redshift
        for row in np.unique(bins[now & (bins >= 0)]):
            chosen = now & (bins == row)
            concentrations[row, column] = np.median(halos["concentration"][chosen])
            biases[row, column] = halos["bias"][chosen].mean()
    return {"median_concentration": concentrations, "mean_bias": biases}
