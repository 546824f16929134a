"""Fast cosmological emulators, with error bars and a record of how they were made."""

from emuherd.emulator import Emulator
from emuherd.emulator_file import load
from emuherd.errors import AxisError, EmuherdError, EmulatorFileError, ParameterError
from emuherd.predictor import Predictor

__version__ = "0.1.0"
__all__ = [
    "AxisError",
    "EmuherdError",
    "Emulator",
    "EmulatorFileError",
    "ParameterError",
    "Predictor",
    "load",
]
