"""Cheap physical models that an observable is divided by, so that little is left to learn.

An emulator file names its baseline, so the numbers under one name never change. A better model
takes the next number, and the old one stays. For that reason this package has its own copy of any
physics that the simulations also use: theirs may improve.
"""

from collections.abc import Collection, Iterator

import numpy as np

from emuherd.arrays import Array
from emuherd.baselines import cmb, matter
from emuherd.baselines.baseline import Baseline, Guess
from emuherd.baselines.cmb.expansion import with_stand_ins
from emuherd.errors import InputError, suggest
from emuherd.observables import Observable

NONE = "none"


def _no_guess(*axes: Array) -> Guess:
    return lambda _: (0.0, np.zeros(0))


BASELINES = {NONE: Baseline(_no_guess, (), None, None), **matter.BASELINES, **cmb.BASELINES}


def find_baseline(name: str, observable: Observable, parameters: Collection[str]) -> Baseline:
    """The baseline of this name. Raises InputError unless it suits the other two arguments."""
    if name not in BASELINES:
        raise InputError(f"This version has no baseline '{name}'; {suggest(name, BASELINES)}")
    baseline, axes = BASELINES[name], tuple(axis.name for axis in observable.axes)
    if baseline.axes not in (None, axes) or baseline.positive not in (None, observable.positive):
        raise InputError(f"The baseline '{name}' doesn't fit {observable.name}; remove it.")
    if missing := sorted(set(baseline.parameters) - with_stand_ins(parameters)):
        raise InputError(f"The baseline '{name}' needs {', '.join(missing)}; use '{NONE}'.")
    return baseline


def names_for_tails(observable: str, parameters: Collection[str]) -> Iterator[str]:
    """The baselines that an observable may follow past its grid, if they exist and suit it."""
    if "omk" not in parameters:  # Mira-Titan's baselines are flat.
        yield f"{observable}/1"
    if observable != "nonlinear_pk":  # The CMB's are linear, and know no nonlinear tail.
        yield f"cmb_{observable}/1"
