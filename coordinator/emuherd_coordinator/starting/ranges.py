"""Ranges around the one model of a CAMB .ini file, which has no priors to take them from."""

ValueOrRange = float | tuple[float, float]

#: For each parameter: how far a range goes each way, and where one around a higher centre ends.
_HALF_WIDTHS = {
    "ombh2": (0.0018, 0.0),
    "omch2": (0.022, 0.0),
    "theta_MC_100": (0.004, 0.0),
    "thetastar_100": (0.004, 0.0),
    "H0": (10.0, 0.0),
    "tau": (0.06, 0.01),
    "zrei": (5.0, 4.0),
    "logA": (0.15, 0.0),
    "ns": (0.065, 0.0),
}
VARIED = tuple(_HALF_WIDTHS)


def range_around(name: str, centre: float) -> tuple[float, float]:
    """A range around that centre, of about eight of Planck's standard deviations each way."""
    half_width, lowest = _HALF_WIDTHS[name]
    return rounded(max(centre - half_width, min(lowest, centre)), 6), rounded(
        centre + half_width, 6
    )


def rounded(value: float, digits: int = 10) -> float:
    """The value to that many significant digits, so that it reads well in campaign.toml."""
    return float(f"{value:.{digits}g}")
