"""Cheap physical models that an observable is divided by, so that little is left to learn.

An emulator file names its baseline, so the numbers under one name never change. A better model
takes the next number, and the old one stays.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from emuherd.arrays import Array, Values
from emuherd.baselines.cmb import expansion, guesses
from emuherd.baselines.matter import distances, nonlinear, structure
from emuherd.errors import InputError, suggest
from emuherd.observables import Observable
from emuherd.physics import background

NONE = "none"


@dataclass(frozen=True)
class Baseline:
    #: From one point: the model on the observable's grid, and extra inputs for the regression,
    #: scaled to vary by about 1.
    guess: Callable[[Values], tuple[Array, Array]]
    #: The model is a logarithm to divide by. Otherwise it is a value to take away.
    divides: bool
    #: The factor by which a point's multipoles are stretched, to line its peaks up with others'.
    stretch: Callable[[Values], Any] | None = None
    #: Parameters that the regression does without: the extra inputs stand in, or they do nothing.
    hides: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Entry:
    make: Callable[..., Callable[[Values], tuple[Array, Array]]]  # Takes the nodes of each axis.
    #: None suits any axes, or either sign.
    axes: tuple[str, ...] | None
    positive: bool | None = True
    parameters: tuple[str, ...] = background.PARAMETERS
    #: An envelope divides even a quantity that changes sign.
    envelope: bool = False
    stretch: Callable[[Values], Any] | None = None
    hides: tuple[str, ...] = ()


_cmb = partial(_Entry, parameters=expansion.PARAMETERS, hides=guesses.REPLACED)
_spectrum = partial(
    _cmb,
    axes=("ell",),
    positive=None,
    envelope=True,
    stretch=guesses.acoustic_stretch,
    hides=(*guesses.REPLACED, "r"),
)
_DISTANCES = (("angular_diameter", -1), ("comoving", 0), ("luminosity", 1))

_BASELINES = {
    "linear_pk/1": _Entry(partial(structure.linear_power, total=True), ("k", "z")),
    "linear_pk_cb/1": _Entry(partial(structure.linear_power, total=False), ("k", "z")),
    "nonlinear_pk/1": _Entry(partial(nonlinear.nonlinear_power, total=True), ("k", "z")),
    "nonlinear_pk_cb/1": _Entry(partial(nonlinear.nonlinear_power, total=False), ("k", "z")),
    "mass_function/1": _Entry(structure.mass_function, ("mass", "z")),
    **{
        f"{name}_mass_function/1": _Entry(
            partial(structure.simulated_mass_function, spheres=name == "so"), ("mass", "z")
        )
        for name in ("fof", "so")
    },
    "fsigma8/1": _Entry(structure.fsigma8, ("z",)),
    "fsigma8/2": _Entry(structure.integrated_fsigma8, ("z",)),
    "As/1": _Entry(structure.primordial_amplitude, ()),
    "rdrag/1": _Entry(structure.sound_horizon, ()),
    "hubble/1": _Entry(distances.hubble, ("z",)),
    **{
        f"{name}_distance/1": _Entry(partial(distances.distance, power=power), ("z",), False)
        for name, power in _DISTANCES
    },
    "cmb_peaks/1": _spectrum(guesses.scalars),
    "cmb_b_modes/1": _spectrum(guesses.lensed_b_modes),
    "cmb_tensors/1": _spectrum(guesses.tensors, hides=(*guesses.REPLACED, "r", "logA", "ns")),
    "cmb_likelihood/1": _cmb(guesses.likelihood, (), False, hides=(*guesses.REPLACED, "logA")),
    "cmb_lensing/1": _cmb(guesses.lensing, ("ell",)),
    "cmb_transfer/1": _cmb(guesses.transfer, ("k",)),
    **{
        f"cmb_{name}/1": _cmb(guesses.matter_power, ("k", "z"), hides=(*guesses.REPLACED, "r"))
        for name in ("linear_pk", "linear_pk_cb", "nonlinear_pk")
    },
    "cmb_sigma8/1": _cmb(guesses.sigma8, ()),
    "cmb_fsigma8/1": _cmb(guesses.fsigma8, ("z",)),
    "cmb_zrei/1": _cmb(guesses.reionisation, (), False),
    "cmb_inputs/1": _cmb(guesses.inputs_alone, None, None),
    "cmb_hubble/1": _cmb(guesses.hubble, ("z",)),
    "cmb_H0/1": _cmb(partial(guesses.today, "H0"), ()),
    "cmb_omegam/1": _cmb(partial(guesses.today, "omegam"), ()),
    "cmb_omega_de/1": _cmb(partial(guesses.today, "omega_de"), (), False),
    **{
        f"cmb_{name}_distance/1": _cmb(partial(guesses.distance, power=power), ("z",), False)
        for name, power in _DISTANCES
    },
}


def make_baseline(name: str, observable: Observable, parameters: Iterable[str]) -> Baseline:
    if name == NONE:
        zeros, no_features = np.zeros(observable.shape), np.zeros(0)
        return Baseline(lambda _: (zeros, no_features), observable.positive)
    if name not in _BASELINES:
        raise InputError(
            f"This version has no baseline '{name}'; {suggest(name, [NONE, *_BASELINES])}"
        )
    entry = _BASELINES[name]
    axes = tuple(axis.name for axis in observable.axes)
    if entry.axes not in (None, axes) or entry.positive not in (None, observable.positive):
        raise InputError(f"The baseline '{name}' doesn't fit {observable.name}; remove it.")
    if missing := sorted(set(entry.parameters) - expansion.with_angle(list(parameters))):
        raise InputError(f"The baseline '{name}' needs {', '.join(missing)}; use '{NONE}'.")
    guess = entry.make(*(axis.values for axis in observable.axes))
    return Baseline(guess, observable.positive or entry.envelope, entry.stretch, entry.hides)
