"""Fast cosmological emulators, with error bars and a record of how they were made."""

from os import PathLike

from emuherd.emulator import Emulator
from emuherd.errors import AxisError, EmuherdError, EmulatorFileError, ParameterError
from emuherd.predictor import Predictor

__version__ = "0.3.0"
__all__ = [
    "AxisError",
    "EmuherdError",
    "Emulator",
    "EmulatorFileError",
    "ParameterError",
    "Predictor",
    "load",
]


def load(source: str | PathLike[str]) -> Emulator:
    """Open a ready-made emulator by name, an emulator file, or a campaign's current emulator."""
    from emuherd import emulator_file  # A worker imports this package too, and needs no HDF5.

    return emulator_file.load(source)
