"""Fast cosmological emulators, with error bars and a record of how they were made."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from emuherd.errors import AxisError, EmuherdError, EmulatorFileError, ParameterError
from emuherd.prediction.emulator import Emulator
from emuherd.prediction.predictor import Predictor

if TYPE_CHECKING:
    from emuherd.fitting.from_arrays import fit

__version__ = "0.5.0"
__all__ = [
    "AxisError",
    "EmuherdError",
    "Emulator",
    "EmulatorFileError",
    "ParameterError",
    "Predictor",
    "fit",
    "load",
]


def load(source: str | PathLike[str]) -> Emulator:
    """Open a ready-made emulator by name, an emulator file, or a campaign's current emulator."""
    from emuherd.prediction import (
        emulator_file,  # A worker imports this package too, and needs no HDF5.
    )

    return emulator_file.load(source)


def __getattr__(name: str) -> Any:
    """Training is loaded when it is first asked for, as predicting needs none of it."""
    if name != "fit":
        raise AttributeError(f"module 'emuherd' has no attribute '{name}'")
    from emuherd.fitting.from_arrays import fit

    return fit
