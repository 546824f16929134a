"""Type names for NumPy arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: Real, except while a derivative is taken by a complex step.
Array = NDArray[Any]
Mask = NDArray[np.bool_]
Arrays = Mapping[str, Array]
#: Parameter values by name: numbers for one point, or arrays of one length for many.
Values = Mapping[str, Any]
