"""Cheap physical models that an observable is divided by, so that little is left to learn.

An emulator file names its baseline, so the numbers under one name never change. A better model
takes the next number, and the old one stays.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.baselines import background, structure
from emuherd.cosmology import PARAMETERS
from emuherd.errors import InputError, suggest
from emuherd.observables import Observable

#: From one point: the model on the observable's grid (its logarithm, for a positive observable),
#: and extra inputs for the regression, scaled to vary by about 1.
Baseline = Callable[[Values], tuple[Array, Array]]

NONE = "none"


@dataclass(frozen=True)
class _Entry:
    make: Callable[..., Baseline]  # Takes the nodes of each axis.
    axes: tuple[str, ...]
    positive: bool = True


_BASELINES = {
    "linear_pk/1": _Entry(partial(structure.linear_power, total=True), ("k", "z")),
    "linear_pk_cb/1": _Entry(partial(structure.linear_power, total=False), ("k", "z")),
    "mass_function/1": _Entry(structure.mass_function, ("mass", "z")),
    "fsigma8/1": _Entry(structure.fsigma8, ("z",)),
    "As/1": _Entry(structure.primordial_amplitude, ()),
    "rdrag/1": _Entry(structure.sound_horizon, ()),
    "hubble/1": _Entry(background.hubble, ("z",)),
    **{
        f"{name}_distance/1": _Entry(partial(background.distance, power=power), ("z",), False)
        for name, power in (("angular_diameter", -1), ("comoving", 0), ("luminosity", 1))
    },
}


def make_baseline(name: str, observable: Observable, parameters: Iterable[str]) -> Baseline:
    if name == NONE:
        zeros, no_features = np.zeros(observable.shape), np.zeros(0)
        return lambda _: (zeros, no_features)
    if name not in _BASELINES:
        raise InputError(
            f"This version has no baseline '{name}'; {suggest(name, [NONE, *_BASELINES])}"
        )
    entry = _BASELINES[name]
    axes = tuple(axis.name for axis in observable.axes)
    if (axes, observable.positive) != (entry.axes, entry.positive):
        raise InputError(f"The baseline '{name}' doesn't fit {observable.name}; remove it.")
    if missing := sorted(set(PARAMETERS) - set(parameters)):
        raise InputError(f"The baseline '{name}' needs {', '.join(missing)}; use '{NONE}'.")
    return entry.make(*(axis.values for axis in observable.axes))
