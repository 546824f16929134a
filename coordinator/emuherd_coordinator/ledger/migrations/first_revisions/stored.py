"""A job as an early ledger holds it, and the grids of its results."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from emuherd.arrays import Array
from emuherd.jobs.job import Job
from emuherd.observables import Axis
from emuherd_coordinator.campaign.description import JobDescription, StoredOutput


class StoredJob(NamedTuple):
    """A job's settings, the jobs that it needs with their descriptions, and fixed parameters."""

    settings: Mapping[str, Any]
    needs: Sequence[Job]
    inputs: Sequence[JobDescription]
    fixed: Mapping[str, float]

    def input_axes(self, name: str) -> tuple[Axis, ...]:
        """Return the axes of the input with this name."""
        return next(o.axes for need in self.inputs for o in need.outputs if o.name == name)

    def needed(self, kind: str) -> list[Mapping[str, Any]]:
        """Return the settings of each job of this kind that it needs."""
        return [need.settings for need in self.needs if need.kind == kind]


def output(
    name: str, description: str, unit: str, axes: Iterable[Axis], tolerance: float, **rest: Any
) -> StoredOutput:
    """Describe an output, with its first fields given by position."""
    return StoredOutput(
        name=name, description=description, unit=unit, axes=axes, tolerance=tolerance, **rest
    )


def integer_axis(name: str, nodes: Iterable[int]) -> Axis:
    """Return an axis of whole numbers."""
    return Axis(name=name, unit="", scale="linear", nodes=tuple(nodes))


def six_digits(values: Iterable[float]) -> list[float]:
    """Round each value to six significant digits."""
    return [float(f"{value:.6g}") for value in values]


def k_axis(low: float, high: float) -> Axis:
    """Return a k axis that is densest across the baryon wiggles."""
    k = np.geomspace(low, high, 4000)
    per_e_fold = 10 + 230 * k / (1 + (k / 0.5) ** 6)
    steps = (per_e_fold[1:] + per_e_fold[:-1]) / 2 * np.diff(np.log(k))
    cumulative = np.append(0, np.cumsum(steps))
    inner = np.exp(np.interp(_inner_nodes(0, cumulative[-1], 1), cumulative, np.log(k)))
    return Axis(name="k", unit="1/Mpc", scale="log", nodes=(low, *six_digits(inner), high))


def z_axis(low: float, high: float, step: float = 0.075, min_nodes: int = 6) -> Axis:
    """Return a z axis with even steps in ln(1 + z)."""
    inner = np.expm1(_inner_nodes(np.log1p(low), np.log1p(high), step, min_nodes))
    return Axis(name="z", unit="", scale="log1p", nodes=(low, *six_digits(inner), high))


def mass_axis(low: float, high: float) -> Axis:
    """Return a mass axis with even steps in ln M."""
    inner = np.exp(_inner_nodes(np.log(low), np.log(high), 0.2))
    return Axis(name="mass", unit="Msun", scale="log", nodes=(low, *six_digits(inner), high))


def _inner_nodes(start: float, stop: float, step: float, min_nodes: int = 6) -> Array:
    return np.linspace(start, stop, max(min_nodes, math.ceil((stop - start) / step) + 1))[1:-1]
