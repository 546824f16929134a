"""The independent streams of random numbers that one seed gives a sky."""

from enum import IntEnum, auto

import numpy as np


class Stream(IntEnum):
    """What a stream is for. A sky's maps follow from these numbers, so they must not change."""

    PHASES = auto()
    SLABS = auto()
    SHAPE_NOISE = auto()
    GALAXIES = auto()

    def generator(self, seed: int, number: int) -> np.random.Generator:
        """Return the generator for one layer, bin or output."""
        return np.random.default_rng([self, number, seed])
