"""Fit a frozen dataclass of constants by least squares, and print it beside the shipped one."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from emuherd.arrays import Array


def fit_constants(
    residuals: Callable[..., Array],
    start: Sequence[Any],
    positive: Collection[str] = (),
    **options: Any,
) -> list[Any]:
    """Fit the dataclasses in `start`, which `residuals` takes as its arguments, and return them.

    The constants that are named in `positive` stay above 0. `options` go to `least_squares`.
    """
    given = {name: value for group in start for name, value in asdict(group).items()}

    def unpacked(values: Array) -> list[Any]:
        named = dict(zip(given, values.tolist(), strict=True))
        return [replace(group, **{name: named[name] for name in asdict(group)}) for group in start]

    fit = least_squares(
        lambda values: residuals(*unpacked(values)).ravel(),
        list(given.values()),
        bounds=([0 if name in positive else -np.inf for name in given], np.inf),
        **{"x_scale": "jac", "ftol": 1e-4} | options,
    )
    if not fit.success:
        raise SystemExit(f"The fit didn't converge: {fit.message} Give it more runs.")
    return unpacked(fit.x)


def print_constants(title: str, start: Any, fitted: Any, shipped: Any) -> None:
    """Print a row for each constant, with its starting, fitted and shipped value."""
    print_row(f"\n{title}", ["start", "fitted", "shipped"], "")
    for name in asdict(start):
        print_row(name, [getattr(group, name) for group in (start, fitted, shipped)])


def print_row(label: str, values: Iterable[Any], form: str = ".4g") -> None:
    print(label.ljust(44 + label.count("\n")), *(f"{value:>10{form}}" for value in values))


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
