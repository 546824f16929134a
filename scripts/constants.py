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
    """`residuals` takes dataclasses like those in `start`. Constants in `positive` stay above 0.

    `options` go to SciPy's `least_squares`.
    """
    given = {name: value for each in start for name, value in asdict(each).items()}

    def unpacked(values: Array) -> list[Any]:
        named = dict(zip(given, values.tolist(), strict=True))
        return [replace(each, **{name: named[name] for name in asdict(each)}) for each in start]

    found = least_squares(
        lambda values: residuals(*unpacked(values)).ravel(),
        list(given.values()),
        bounds=([0 if name in positive else -np.inf for name in given], np.inf),
        **{"x_scale": "jac", "ftol": 1e-4} | options,
    )
    if not found.success:
        raise SystemExit(f"The fit didn't converge: {found.message} Give it more runs.")
    return unpacked(found.x)


def print_constants(title: str, start: Any, fitted: Any, shipped: Any) -> None:
    print_row(f"\n{title}", ["start", "fitted", "shipped"], "")
    for name in asdict(start):
        print_row(name, [getattr(each, name) for each in (start, fitted, shipped)])


def print_row(label: str, values: Iterable[Any], form: str = ".4g") -> None:
    print(label.ljust(44 + label.count("\n")), *(f"{each:>10{form}}" for each in values))


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
