"""Ranges of an analysis's parameters: as far as its priors go, and around where it starts."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from emuherd.arrays import Array

if TYPE_CHECKING:
    from cobaya.model import Model

_SIX_SIGMA_TAIL, _THREE_SIGMA_TAIL = 1e-9, 1e-3
#: A start reaches this many widths each way.
_START_WIDTHS = 3
#: A bare `ref` has no width, so it takes the smaller of these shares: of its prior's standard
#: deviation, and of its own value. A start that is too narrow costs less than one too wide.
_OF_PRIOR, _OF_VALUE = 0.1, 0.01
_PROBES = 3000


def prior_ranges(model: "Model", tail: float = _SIX_SIGMA_TAIL) -> Array:
    """The lowest and the highest value of each sampled parameter, with a row for each."""
    supports = np.array([pdf.support() for pdf in model.prior.pdf], dtype=float)
    tails = np.array([pdf.ppf([tail, 1 - tail]) for pdf in model.prior.pdf])
    return np.where(np.isfinite(supports), supports, tails).reshape(-1, 2)


def start_ranges(model: "Model") -> Array:
    """The same around each `ref`, by its own width or its `proposal`. Without one, its prior."""
    ranges, limits = prior_ranges(model, _THREE_SIGMA_TAIL), prior_ranges(model)
    infos = model.parameterization.sampled_params_info().values()
    for row, (ref, info) in enumerate(zip(model.prior.ref_pdf, infos, strict=True)):
        centre, width = (ref, 0) if isinstance(ref, float) else (ref.median(), ref.std())
        if not math.isnan(centre):
            bare = min(_OF_PRIOR * model.prior.pdf[row].std(), _OF_VALUE * abs(centre) or math.inf)
            width = max(width, info.get("proposal") or 0) or bare
            ends = np.clip(centre, *limits[row]) + _START_WIDTHS * width * np.array([-1, 1])
            ranges[row] = np.clip(ends, *limits[row])
    return ranges


def input_values(model: "Model", ranges: Array, names: Iterable[str]) -> dict[str, Array]:
    """These input parameters at many places in the ranges, which include ends and middles.

    So their extremes are those of any formula that rises or falls. Where a formula has no value,
    they are NaN.
    """
    random = np.random.default_rng(0)
    shape = (_PROBES, len(ranges))
    shares = np.where(
        random.random(shape) < 0.7, random.integers(3, size=shape) / 2, random.random(shape)
    )
    names, rows = list(names), []
    for sample in ranges[:, 0] * (1 - shares) + ranges[:, 1] * shares:
        with np.errstate(all="ignore"):
            inputs = model.parameterization.to_input(sample)
        rows.append([inputs[name] for name in names])
    return dict(zip(names, np.array(rows, dtype=float).reshape(_PROBES, -1).T, strict=True))
