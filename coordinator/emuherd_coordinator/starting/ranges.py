"""Choose the ranges to train in. Priors are often uninformative, and too wide to emulate."""

from typing import NamedTuple

ValueOrRange = float | tuple[float, float]


class _Typical(NamedTuple):
    """A parameter's range in an analysis like Planck's.

    Attributes
    ----------
    half_width
        About eight of Planck's standard deviations, with one more parameter than LCDM's.
    widest_prior
        A wider prior is taken to be uninformative.
    lowest
        A range around a higher centre ends here.
    """

    centre: float
    half_width: float
    widest_prior: float
    lowest: float = float("-inf")


_TYPICAL = {
    "ombh2": _Typical(0.0224, 0.0018, 0.02),
    "omch2": _Typical(0.12, 0.022, 0.2),
    "theta_MC_100": _Typical(1.041, 0.004, 0.1),
    "thetastar_100": _Typical(1.041, 0.004, 0.1),
    "H0": _Typical(67.5, 10, 50),
    "tau": _Typical(0.055, 0.06, 0.25, lowest=0.01),
    "zrei": _Typical(7.7, 5, 20, lowest=4),
    "logA": _Typical(3.045, 0.15, 1.6),
    "ns": _Typical(0.965, 0.065, 0.35),
    "nnu": _Typical(3.044, 1.3, 5, lowest=1.1),
    "mnu": _Typical(0.06, 0.6, 1.5, lowest=0),
    "meffsterile": _Typical(0, 1, 3, lowest=0),
    "YHe": _Typical(0.245, 0.1, 0.3),
    "omk": _Typical(0, 0.08, 0.4),
    "w": _Typical(-1, 0.7, 2),
    "wa": _Typical(0, 2, 5),
    "r": _Typical(0, 0.5, 2.5, lowest=0),
    "nrun": _Typical(0, 0.06, 0.3),
    "nrunrun": _Typical(0, 0.08, 0.3),
    "Alens": _Typical(1, 0.6, 2.5, lowest=0.1),
}


def range_around(name: str, centre: float) -> tuple[float, float]:
    """A range of the parameter's typical width around that centre."""
    typical = _TYPICAL[name]
    low = max(centre - typical.half_width, min(typical.lowest, centre))
    return rounded(low, 6), rounded(centre + typical.half_width, 6)


def narrowed(name: str, prior: tuple[float, float], centre: float | None) -> tuple[float, float]:
    """The prior itself if an emulator can span it, or else the typical range inside it."""
    if name not in _TYPICAL or prior[1] - prior[0] <= _TYPICAL[name].widest_prior:
        return prior
    centre = _TYPICAL[name].centre if centre is None else centre
    low, high = range_around(name, min(max(centre, prior[0]), prior[1]))
    return max(low, prior[0]), min(high, prior[1])


def rounded(value: float, digits: int = 10) -> float:
    """The value to that many significant digits, so that it reads well in campaign.toml."""
    return float(f"{value:.{digits}g}")
