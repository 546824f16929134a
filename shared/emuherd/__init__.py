"""Fast cosmological emulators, with error bars and a record of how they were made."""

from typing import TYPE_CHECKING, Any

from emuherd.errors import AxisError, EmuherdError, EmulatorFileError, ParameterError
from emuherd.extras import MissingExtraError, require_extra
from emuherd.prediction.emulator import Emulator
from emuherd.prediction.loading import load
from emuherd.prediction.predictor import Predictor

if TYPE_CHECKING:
    from emuherd.fitting.from_arrays import fit

__version__ = "0.7.0"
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


def __getattr__(name: str) -> Any:
    """Training is loaded when it is first asked for, as predicting needs none of it."""
    if name != "fit":
        raise AttributeError(f"module 'emuherd' has no attribute '{name}'")
    try:
        return _load_fit()
    except MissingExtraError:  # Only a call raises it, so that `from emuherd import *` works.
        return lambda *args, **keywords: _load_fit()(*args, **keywords)


def _load_fit() -> Any:
    require_extra("fit", "scipy", "threadpoolctl")
    from emuherd.fitting.from_arrays import fit

    return fit
