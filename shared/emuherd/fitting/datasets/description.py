"""Infer from a user's arrays what a campaign file would state: the box, and each observable."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.errors import InputError, suggest
from emuherd.models.model import MIN_POINTS
from emuherd.observables import Axis, Observable
from emuherd.parameters import ParameterSpace, Range


def infer_space(parameters: Arrays, ranges: Mapping[str, Any]) -> ParameterSpace:
    """The box around the points, but for any given `ranges`. A constant parameter is fixed."""
    for name in ranges:
        if name not in parameters:
            raise InputError(
                f"'{name}' has a range, and is no parameter; {suggest(name, parameters)}"
            )
        if not np.ptp(parameters[name]):
            raise InputError(
                f"{name} has a range, and only one value in the points; leave that out."
            )
    varied = {
        name: Range(range=np.asarray(ranges.get(name, (values.min(), values.max()))).tolist())
        for name, values in parameters.items()
        if np.ptp(values)
    }
    needed = max(MIN_POINTS, len(varied) + 2)
    if not varied or len(next(iter(parameters.values()))) < needed:
        raise InputError(f"Training needs {needed} or more different points; give more rows.")
    fixed = {name: float(values[0]) for name, values in parameters.items() if name not in varied}
    return ParameterSpace(varied=varied, fixed=fixed)


def infer_observable(
    name: str, values: Array, axes: Arrays, units: Mapping[str, str]
) -> tuple[Observable, Array]:
    """An output's description, and its values sorted so that each axis rises.

    Dimensions of length one are dropped. Each other dimension takes the next of `axes` that has its
    length or, if the user gave none, is numbered.
    """
    values = values.reshape(len(values), *(length for length in values.shape[1:] if length > 1))
    chosen, unused = [], iter(axes)
    for dimension, length in enumerate(values.shape[1:], 1):
        axis = next((axis for axis in unused if axes[axis].shape == (length,)), None)
        if axis is None and axes:
            lengths = ", ".join(f"{axis} {nodes.size}" for axis, nodes in axes.items())
            raise InputError(
                f"Each point's {name} has the shape {values.shape[1:]}, and the axes have the "
                f"lengths {lengths}; give one for each dimension, in order."
            )
        axis = axis or ("index" if dimension == 1 else f"index{dimension}")
        nodes = axes.get(axis, np.arange(length))
        values, nodes = values.take(np.argsort(nodes), axis=dimension), np.sort(nodes)
        scale = _most_even_scale(axis, nodes)
        chosen.append(Axis(name=axis, unit=units.get(axis, ""), scale=scale, nodes=nodes.tolist()))
    positive = bool((values > 0).all())
    observable = Observable(
        name=name,
        description=name,
        unit=units.get(name, ""),
        axes=chosen,
        positive=positive,
        measure="relative" if positive else "typical",
    )
    return observable, values


def _most_even_scale(axis: str, nodes: Array) -> Any:
    """The scale in which the widest gap between nodes is the smallest share of their span."""
    positions = {"linear": nodes}
    positions |= {"log": np.log(nodes)} if nodes[0] > 0 else {}
    positions |= {"log1p": np.log1p(nodes)} if axis == "z" and nodes[0] > -1 else {}
    return min(positions, key=lambda s: np.diff(positions[s]).max() / (np.ptp(positions[s]) or 1))
