"""The job functions: settings, a point and input arrays in; arrays out. No files, no network."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from emuherd.arrays import Array, Arrays
from emuherd.jobs.kind import Output


@dataclass(frozen=True)
class Input:
    output: Output
    values: Array


#: Takes the kind's settings, the point, and the outputs that the kind reads.
JobFunction = Callable[[Any, Mapping[str, float], Mapping[str, Input]], Arrays]
