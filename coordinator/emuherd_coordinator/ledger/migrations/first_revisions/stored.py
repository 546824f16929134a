"""A job as an early ledger holds it, and the grids of its results."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from emuherd.arrays import Array
from emuherd.jobs.job import Job
from emuherd.observables import Axis
from emuherd_coordinator.campaign.description import Description, StoredOutput


class StoredJob(NamedTuple):
    settings: Mapping[str, Any]
    needs: Sequence[Job]
    inputs: Sequence[Description]
    fixed: Mapping[str, float]

    def input_axes(self, name: str) -> tuple[Axis, ...]:
        return next(o.axes for each in self.inputs for o in each.outputs if o.name == name)

    def needed(self, kind: str) -> list[Mapping[str, Any]]:
        """The settings of each job of this kind that it needs."""
        return [each.settings for each in self.needs if each.kind == kind]


def output(
    name: str, description: str, unit: str, axes: Iterable[Axis], tolerance: float, **rest: Any
) -> StoredOutput:
    return StoredOutput(
        name=name, description=description, unit=unit, axes=axes, tolerance=tolerance, **rest
    )


def counting(name: str, nodes: Iterable[int]) -> Axis:
    return Axis(name=name, unit="", scale="linear", nodes=tuple(nodes))


def six_digits(values: Iterable[float]) -> list[float]:
    return [float(f"{each:.6g}") for each in values]


def k_axis(low: float, high: float) -> Axis:
    k = np.geomspace(low, high, 4000)
    per_e_fold = 10 + 230 * k / (1 + (k / 0.5) ** 6)
    steps = (per_e_fold[1:] + per_e_fold[:-1]) / 2 * np.diff(np.log(k))
    passed = np.append(0, np.cumsum(steps))
    inner = np.exp(np.interp(_inner(0, passed[-1], 1), passed, np.log(k)))
    return Axis(name="k", unit="1/Mpc", scale="log", nodes=(low, *six_digits(inner), high))


def z_axis(low: float, high: float, step: float = 0.075, fewest: int = 6) -> Axis:
    inner = np.expm1(_inner(np.log1p(low), np.log1p(high), step, fewest))
    return Axis(name="z", unit="", scale="log1p", nodes=(low, *six_digits(inner), high))


def mass_axis(low: float, high: float) -> Axis:
    inner = np.exp(_inner(np.log(low), np.log(high), 0.2))
    return Axis(name="mass", unit="Msun", scale="log", nodes=(low, *six_digits(inner), high))


def _inner(start: float, stop: float, step: float, fewest: int = 6) -> Array:
    return np.linspace(start, stop, max(fewest, math.ceil((stop - start) / step) + 1))[1:-1]
