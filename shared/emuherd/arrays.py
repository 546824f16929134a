"""Type names for NumPy arrays, and what holders of several share."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: In a prediction's formulas it may also be JAX's, or carry its derivatives.
Array = NDArray[Any]
Mask = NDArray[np.bool_]
Arrays = Mapping[str, Array]
#: Parameter values by name: numbers for one point, or arrays of one length for many.
Values = Mapping[str, Any]


def within(arrays: Arrays, prefix: str) -> dict[str, Array]:
    """The arrays whose names begin with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


class PickledAsFields:
    """For a dataclass whose cached properties are large, or can't be pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
