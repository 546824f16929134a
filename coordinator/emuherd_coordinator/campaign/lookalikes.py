"""Refuse values of CAMB's parameters that are another quantity's, such as Omega_m for omega_m."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from emuherd.errors import InputError
from emuherd.parameters import ParameterSpace, Point

#: The job kinds whose parameters these are. Another package may mean anything by the same names.
KINDS = ("camb", "cmb")

_Extents = Mapping[str, tuple[float, float]]
#: Fewer points than this may be chosen corners of a wide box.
_MIN_POINTS = 5
#: Surveys' widest priors on a physical density have their middle within this factor of it.
_OFF_CENTRE = 1.2


class _Density(NamedTuple):
    """A density's symbol, and Planck 2018's values of Omega h^2 and of Omega."""

    symbol: str
    physical: float
    fraction: float


_BARYONS = _Density("Omega_b", 0.0224, 0.049)
_DENSITIES = {
    "omega_m": _Density("Omega_m", 0.143, 0.315),
    "omch2": _Density("Omega_c", 0.120, 0.265),
    "omega_b": _BARYONS,
    "ombh2": _BARYONS,
}


class _RangeBounds(NamedTuple):
    """Bounds on the top of a parameter's range, unless that is zero, and words to refuse it."""

    least: float
    most: float
    means: str
    mistaken_for: str


_ANGLE = "100 times the angle, about 1.04"
_SCALES = {
    "h": _RangeBounds(0, 5, "H0 / 100, about 0.7", "H0"),
    "H0": _RangeBounds(5, math.inf, "in km/s/Mpc, about 70", "h"),
    "theta_MC_100": _RangeBounds(0.1, math.inf, _ANGLE, "the angle itself"),
    "thetastar_100": _RangeBounds(0.1, math.inf, _ANGLE, "the angle itself"),
    "logA": _RangeBounds(
        2.55, 10, "ln(1e10 As), about 3.04", "As, a multiple of it or another logarithm"
    ),
    "sigma8": _RangeBounds(0.01, 2.5, "the rms contrast, about 0.8", "As or ln(1e10 As)"),
    "omega_nu": _RangeBounds(
        0, 0.04, "Omega_nu h^2, the masses' sum over 93.14 eV", "a mass in eV"
    ),
    "mnu": _RangeBounds(0.015, math.inf, "the masses' sum in eV, 93.14 Omega_nu h^2", "a density"),
    "tau": _RangeBounds(0, 2, "the optical depth, about 0.055", "a redshift"),
    "zrei": _RangeBounds(1, math.inf, "a redshift, about 7.7", "the optical depth"),
    "YHe": _RangeBounds(0, 2, "a fraction, about 0.245", "a percentage"),
    "TCMB": _RangeBounds(0, 100, "in K, about 2.7255", "microkelvin"),
}


def check_box(space: ParameterSpace, unusual: Collection[str]) -> None:
    """Refuse ranges that look like another quantity's, but for the parameters in `unusual`."""
    extents = space.extents() | {name: (value, value) for name, value in space.fixed.items()}
    _refuse(dict(_without_h2(extents)) | dict(_off_scale(extents)), extents, unusual)


def check_points(points: Sequence[Point], unusual: Collection[str]) -> None:
    """Refuse a table of points if all its densities look like Omega, and not like Omega h^2.

    That can happen inside a box so wide that it holds both.
    """
    if len(points) >= _MIN_POINTS:
        columns = {name: [point[name] for point in points] for name in points[0]}
        extents = {name: (min(values), max(values)) for name, values in columns.items()}
        mistakes = dict(_without_h2(extents))
        if mistakes.keys() == extents.keys() & _DENSITIES.keys():
            _refuse(mistakes, extents, unusual)


def _without_h2(extents: _Extents) -> Iterator[tuple[str, str]]:
    """Yield each density that looks like Omega, with a clause that says so.

    Its geometric mean is then nearer to the measured Omega than to Omega h^2. Or its range holds
    that Omega, and is not a wide one that is centred on Omega h^2.
    """
    h = (
        _log_centre(extents["h"])
        if "h" in extents
        else _log_centre(extents.get("H0", (0, 0))) / 100
    )
    for name, density in _DENSITIES.items():
        low, high = extents.get(name, (0, 0))
        middle = _log_centre((low, high))
        nearer = middle > math.sqrt(density.physical * density.fraction)
        holds = low < density.fraction < high and middle > _OFF_CENTRE * density.physical
        # At a high h, a usual universe has a large Omega h^2: up to Omega_m = 0.4, for instance.
        usual = h < 1.2 and middle < (1.15 if holds else 1.28) * density.fraction * h**2
        if (nearer or holds) and not usual:
            yield (
                name,
                f"{density.symbol}, but it is {density.symbol} h^2, about {density.physical:g}",
            )


def _off_scale(extents: _Extents) -> Iterator[tuple[str, str]]:
    """Yield each parameter whose size is another quantity's, with a clause that says so."""
    for name, scale in _SCALES.items():
        top = extents.get(name, (0, 0))[1]
        possible = top > 0 or (top < 0 and name == "logA")  # Physics forbids other negative ones.
        if possible and not scale.least < top < scale.most:
            yield name, f"{scale.mistaken_for}, but it is {scale.means}"


def _log_centre(extent: tuple[float, float]) -> float:
    return math.sqrt(max(extent[0], 0) * max(extent[1], 0))


def _refuse(mistakes: Mapping[str, str], extents: _Extents, unusual: Collection[str]) -> None:
    if names := [name for name in mistakes if name not in unusual]:
        typed = {n: " to ".join(dict.fromkeys(f"{end:.4g}" for end in extents[n])) for n in names}
        clauses = "; ".join(f"{name} = {typed[name]} looks like {mistakes[name]}" for name in names)
        listed = ", ".join(f'"{name}"' for name in names)
        raise InputError(
            f"{clauses}; convert the values, or if you mean them, write unusual = [{listed}] at "
            "the top of campaign.toml."
        )
