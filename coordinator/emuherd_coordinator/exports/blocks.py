"""A block of one job's runs: how each output is stored in it, and how its values come back.

Arrays here have the runs along their last axis. `rounding` chooses the codings.
"""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from emuherd.arrays import Array
from emuherd.jobs.outputs import Output
from emuherd.schema import Name, Record
from emuherd_coordinator.exports.interpolation import along, from_corrections, weights
from emuherd_coordinator.exports.stream import BadExportError, StreamReader, as_floats

#: An output that may change sign is kept to a fraction of each value, down to this share of its
#: largest in the run.
FLOOR = 0.01
MAX_RANK = 96


class Coding(Record):
    """How one output is stored in a block.

    Attributes
    ----------
    form
        What is stored: the floats' `bits`, `whole` numbers, or a rounded function of the values.
    step
        The spacing to which that function is rounded.
    parts, like
        What predicts the function: the sum of the output's parts, or that of an earlier output.
    rank
        The number of curves of which each run takes a multiple, to add to the prediction.
    smooth
        Whether what is left is also predicted along the axes.
    """

    output: Name
    form: Literal["bits", "whole", "log", "asinh", "correlation"]
    step: float = 0
    parts: bool = False
    like: Name | None = None
    rank: Annotated[int, Field(ge=0, le=MAX_RANK)] = 0
    smooth: bool = False

    @property
    def exact(self) -> bool:
        return self.form in ("bits", "whole")


class Coded(NamedTuple):
    """An output's coding, and its arrays of whole numbers in the order of `shapes`."""

    coding: Coding
    arrays: dict[str, Array]


def shapes(coding: Coding, output: Output, runs: int) -> dict[str, tuple[int, ...]]:
    """Return the shape of each array that is stored for an output, in their order in the file."""
    full = (*output.shape, runs)
    listed = {
        "signs": (full, not (coding.exact or output.positive)),
        "largest": ((runs,), coding.form == "asinh"),
        "multiples": ((coding.rank, runs), coding.rank),
        "curves": ((*output.shape, coding.rank), coding.rank),
        "corrections": (full, True),
    }
    return {name: shape for name, (shape, stored) in listed.items() if stored}


def curve_scales(multiples: Array) -> Array:
    """Return the factor on each stored curve, which keeps their rounding's sum below a step."""
    return np.sqrt((multiples.astype(float) ** 2).mean(axis=1) * len(multiples))


def low_rank(multiples: Array, curves: Array) -> Array:
    """Return each run's sum of the stored curves."""
    return from_corrections(curves) / curve_scales(multiples) @ multiples


class Block:
    """The outputs of some runs, which are restored one by one, each with the help of earlier ones.

    Attributes
    ----------
    values
        The outputs that have been restored so far.
    """

    def __init__(self, outputs: Mapping[str, Output], parameters: Mapping[str, Array]) -> None:
        self.outputs, self._parameters = outputs, parameters
        self.values: dict[str, Array] = {}
        self._formed: dict[str, tuple[str, Array]] = {}

    def has_autos(self, output: Output) -> bool:
        """Whether the output is a cross spectrum whose two auto spectra have been restored."""
        autos = [self.outputs[name] for name in output.autos if name in self.values]
        return len(autos) == 2 and all(a.positive and a.shape == output.shape for a in autos)

    def has_parts(self, output: Output) -> bool:
        """Whether the output is a sum whose parts have all been restored."""
        return bool(output.training.parts) and all(
            part in self.values
            and _alike(output, self.outputs[part])
            and (weight is None or weight in self._parameters)
            for part, weight in output.training.parts
        )

    def peers(self, output: Output, form: str) -> list[str]:
        """Return the names of the restored outputs that could predict this one."""
        same_form = (name for name, (its_form, _) in self._formed.items() if its_form == form)
        return [name for name in same_form if _alike(output, self.outputs[name])]

    def sum_of_parts(self, output: Output, values: Mapping[str, Array]) -> tuple[Array, Array]:
        """Return the sum of the parts' values, and a mask of the nodes where none is interpolated.

        Past its last node a part is zero.
        """
        nodes = output.axes[0].values
        total, shared = np.zeros(()), np.ones(len(nodes), bool)
        for part, weight in output.training.parts:
            own = self.outputs[part].axes[0].values
            factor = self._parameters[weight] if weight else 1
            total = total + factor * along(weights(own, nodes), values[part], 0)
            shared &= np.isin(nodes, own) | (nodes > own[-1])
        return total, shared

    def formed(self, coded: Coded, values: Array) -> Array:
        """Return the function of an output's values that is rounded."""
        if coded.coding.form == "log":
            return np.log(np.where(values == 0, 1, np.abs(values)))
        scaled = values / self._scale(coded)
        return np.arcsinh(scaled) if coded.coding.form == "asinh" else scaled

    def predicted(self, coded: Coded) -> Array | float:
        """Return what other outputs predict of that function."""
        coding, output = coded.coding, self.outputs[coded.coding.output]
        if coding.parts:
            return self.formed(coded, self.sum_of_parts(output, self.values)[0])
        if coding.like:
            matrix = weights(self.outputs[coding.like].axes[0].values, output.axes[0].values)
            return along(matrix, self._formed[coding.like][1], 0)
        return 0.0

    def restore(self, coded: Coded) -> Array:
        """Return an output's values, and keep them for later outputs."""
        coding, arrays = coded
        steps = arrays["corrections"]
        if coding.exact:
            values = as_floats(steps) if coding.form == "bits" else steps.astype(float)
        else:
            steps = from_corrections(steps) if coding.smooth else steps
            if coding.rank:
                steps = steps + low_rank(arrays["multiples"], arrays["curves"])
            formed = self.predicted(coded) + coding.step * steps
            self._formed[coding.output] = coding.form, formed
            values = self._unformed(coded, formed) * arrays.get("signs", 1)
        if coding.parts:
            total, shared = self.sum_of_parts(self.outputs[coding.output], self.values)
            values[shared] = total[shared]
        self.values[coding.output] = values
        return values

    def read(self, reader: StreamReader, runs: int) -> None:
        """Read and restore the next output."""
        coding = reader.record(Coding)
        output = self.outputs.get(coding.output)
        if (
            output is None
            or coding.output in self.values
            or (coding.form == "correlation" and not self.has_autos(output))
            or (coding.parts and (coding.exact or not self.has_parts(output)))
            or (coding.like and coding.like not in self.peers(output, coding.form))
        ):
            raise BadExportError(reader.path, f"its {coding.output} doesn't fit its job")
        arrays = {n: reader.integers(*shape) for n, shape in shapes(coding, output, runs).items()}
        with np.errstate(all="ignore"):  # A stranger's numbers may overflow, and are checked later.
            self.restore(Coded(coding, arrays))

    def _unformed(self, coded: Coded, formed: Array) -> Array:
        if coded.coding.form == "log":
            return np.exp(formed)
        return self._scale(coded) * (np.sinh(formed) if coded.coding.form == "asinh" else formed)

    def _scale(self, coded: Coded) -> Array:
        if coded.coding.form == "asinh":
            return FLOOR * as_floats(coded.arrays["largest"])
        first, second = (self.values[name] for name in self.outputs[coded.coding.output].autos)
        return np.sqrt(first * second)


def _alike(one: Output, other: Output) -> bool:
    """Whether two outputs differ at most in the nodes of their first axis."""
    names = [[axis.name for axis in output.axes] for output in (one, other)]
    return bool(one.axes) and names[0] == names[1] and one.shape[1:] == other.shape[1:]
