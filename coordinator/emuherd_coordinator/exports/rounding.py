"""Round a block of runs to a stated precision, and choose the smallest coding for each output."""

import math
from collections.abc import Mapping

import numpy as np

from emuherd.arrays import Array
from emuherd.jobs.outputs import Output
from emuherd_coordinator.exports.blocks import (
    MAX_RANK,
    Block,
    Coded,
    Coding,
    curve_scales,
    low_rank,
    shapes,
)
from emuherd_coordinator.exports.interpolation import to_corrections
from emuherd_coordinator.exports.stream import as_integers

#: An output with up to this many numbers is small, and stays exact.
_SMALL = 128
#: But at this precision or a coarser one, small curves would take a quarter of the file.
_COARSE = 0.01
#: They are then rounded to this fraction, which keeps identities such as that between distances.
#: Nothing is rounded more finely.
_FINEST = 1e-10
#: The share of the allowed error that rounding may use. The rest is for floating-point arithmetic.
_MARGIN = 0.99
#: With more steps than this in a value, that rest would be too little.
_MAX_STEPS = 2**42
_RANKS = (1, 2, 4, 8, 16, 32, 48, 64, MAX_RANK)
#: A run's multiple of a curve is rounded so that its corrections change by this much in all.
_MULTIPLE_STEP = 2.0
#: Outputs that could predict another are compared on this many runs.
_TRIAL_RUNS = 24


def round_block(block: Block, values: Mapping[str, Array], precision: float) -> list[Coded]:
    """Code each output of an empty block, and leave in it the values that a reader will get.

    `precision` is the largest error as a share of each output's tolerance, or 0 for none at all.
    """

    def turn(output: Output) -> tuple[bool, bool, float]:
        span = np.ptp(output.axes[0].values) if output.axes else 0
        return bool(output.training.parts), bool(output.autos), -span

    coded = []
    for output in sorted(block.outputs.values(), key=turn):
        coded.append(_code(block, output, values, precision))
        block.restore(coded[-1])
    return coded


def _code(block: Block, output: Output, all_values: Mapping[str, Array], precision: float) -> Coded:
    values, size = all_values[output.name], math.prod(output.shape)
    if np.array_equal(as_integers(values), as_integers(np.rint(values).clip(-(2**53), 2**53) + 0)):
        return Coded(Coding(output=output.name, form="whole"), {"corrections": values})
    exact = Coded(Coding(output=output.name, form="bits"), {"corrections": as_integers(values)})
    error = precision * output.tolerance
    if not output.axes or (size <= _SMALL and precision < _COARSE) or error < _FINEST:
        return exact

    step = 2 * _MARGIN * math.log1p(_FINEST if size <= _SMALL else error)
    if output.positive or size <= _SMALL:
        coding = Coding(output=output.name, form="log", step=step)
    else:
        form = "correlation" if block.has_autos(output) else "asinh"
        coding = Coding(output=output.name, form=form, step=step)
    largest = np.abs(values).reshape(size, -1).max(axis=0)
    arrays = {
        "signs": np.sign(values) if coding.form == "log" else values != 0,
        "largest": as_integers(np.where(largest, largest, 1)),
    }
    formed = block.formed(Coded(coding, arrays), values)
    if not np.abs(formed).max() < _MAX_STEPS * step:
        return exact

    def left_by(**choice: object) -> tuple[Coding, Array]:
        chosen = coding.model_copy(update=choice)
        return chosen, (formed - block.predicted(Coded(chosen, arrays))) / step

    if size > _SMALL and (shared := _summed_nodes(block, output, all_values)) is not None:
        coding, left = left_by(parts=True)
        left[shared] = 0
    else:
        trials = (left_by(like=name) for name in (None, *block.peers(output, coding.form)))
        coding, left = min(trials, key=lambda trial: _trial_bits(trial[1]))
    smooth, stored = _smallest(left)
    coding = coding.model_copy(update={"smooth": smooth, "rank": len(stored.get("multiples", ()))})
    arrays |= stored
    return Coded(coding, {name: arrays[name] for name in shapes(coding, output, len(largest))})


def _summed_nodes(block: Block, output: Output, values: Mapping[str, Array]) -> Array | None:
    """Return a mask of the nodes that an output shares with its parts, if it is their sum there."""
    if not block.has_parts(output):
        return None
    total, shared = block.sum_of_parts(output, values)
    own = values[output.name]
    close = np.abs(total - own)[shared] <= _FINEST * np.abs(own).max(axis=0)
    return shared if close.all() else None


def _smallest(steps: Array) -> tuple[bool, dict[str, Array]]:
    """Return whether to predict along the axes, and the arrays that then take the fewest bits."""
    corrections, runs = to_corrections(steps), steps.shape[-1]
    best = min(
        [(False, {"corrections": np.rint(steps)}), (True, {"corrections": corrections})],
        key=lambda choice: _bits(choice[1]["corrections"]),
    )
    # The runs are compared in their corrections, as those are what costs bits.
    rows = corrections.reshape(-1, runs)
    _, sizes, patterns = np.linalg.svd(rows[np.abs(rows).max(axis=1) > 1], full_matrices=False)
    all_multiples = np.rint(patterns * sizes[:, None] / _MULTIPLE_STEP)
    worthwhile = (sizes > _MULTIPLE_STEP * math.sqrt(runs)).sum()
    fewest, before = _bits(best[1]["corrections"]), math.inf
    for rank in sorted({min(rank, worthwhile) for rank in _RANKS} - {0}):
        multiples = all_multiples[:rank]
        curves = to_corrections(steps @ np.linalg.pinv(multiples) * curve_scales(multiples))
        corrections = to_corrections(steps - low_rank(multiples, curves))
        arrays = {"multiples": multiples, "curves": curves, "corrections": corrections}
        if (bits := sum(map(_bits, arrays.values()))) < fewest:
            best, fewest = (True, arrays), bits
        if bits > before and rank >= 8:
            break
        before = bits
    return best


def _trial_bits(steps: Array) -> float:
    """Estimate the bits of a few runs, less what they have in common."""
    corrections = to_corrections(steps[..., :_TRIAL_RUNS])
    return _bits(corrections - np.rint(corrections.mean(axis=-1, keepdims=True)))


def _bits(integers: Array) -> float:
    """Estimate the compressed size, as the entropy of a geometric distribution for each row."""
    means = 2 * np.abs(integers).mean(axis=-1)
    means = means[means > 0]
    entropies = np.log2(1 + means) + means * np.log1p(1 / means) / math.log(2)
    return float(integers.shape[-1] * entropies.sum() + 4 * len(means))
