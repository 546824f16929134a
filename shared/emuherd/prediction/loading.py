"""Find an emulator by its name or path, and read it."""

import warnings
from os import PathLike
from pathlib import Path

from emuherd.errors import EmulatorFileError
from emuherd.prediction import emulator_file
from emuherd.prediction.emulator import Emulator

#: An emulator's name in a campaign's folder, and in each version's.
EMULATOR_FILE = "emulator.h5"
READY_MADE = Path(__file__).parents[1] / "pretrained"
#: For a ready-made emulator with three massive neutrinos, its twin that has one.
WITH_ONE_NEUTRINO = {"beyond-lcdm": "beyond-lcdm-1nu"}
#: Before format 4, a file with this suffix beside an emulator said that it was withdrawn.
WITHDRAWN_SUFFIX = ".withdrawn"


def load(source: str | PathLike[str]) -> Emulator:
    """Open a ready-made emulator, an emulator file, or a campaign's current emulator.

    Parameters
    ----------
    source : str or path-like
        The name of a ready-made emulator, such as ``"planck"``, ``"beyond-lcdm"`` or
        ``"mira-titan-nonlinear"``; the path of a file; or that of a trained campaign's folder.
        ``"beyond-lcdm"`` has three massive neutrinos, and ``"beyond-lcdm-1nu"`` has one.

    Returns
    -------
    Emulator
        A mapping from each observable's name to its predictor.

    Raises
    ------
    EmulatorFileError
        If there is no emulator there, or the file is damaged or needs a newer emuherd.

    Warns
    -----
    UserWarning
        If its campaign has withdrawn a result that it was trained on.

    Examples
    --------
    >>> import emuherd
    >>> emuherd.load("planck")["tt"]
    <tt [uK^2]; ell 2 to 3000>
    """
    emulator = read_emulator(path := _find(source))
    if path.with_suffix(WITHDRAWN_SUFFIX).exists():
        emulator = emulator.with_provenance(withdrawn=True)
    if emulator.withdrawn:
        advice = "wait until they are computed again, and train anew"
        warnings.warn(f"'{path}' rests on results that were withdrawn; {advice}.", stacklevel=2)
    return emulator


def read_emulator(path: Path) -> Emulator:
    """Read one emulator file, with no warning if it is withdrawn."""
    return Emulator(*emulator_file.read(path))


def _find(source: str | PathLike[str]) -> Path:
    ready = {path.stem: path for path in READY_MADE.glob("*.h5")}
    path = Path(source)
    if isinstance(source, str) and source in ready:
        if path.exists():
            raise EmulatorFileError(
                f"'{source}' is both a ready-made emulator and a path here; write './{source}' for "
                "yours, or rename it."
            )
        path = ready[source]
    path = path / EMULATOR_FILE if path.is_dir() else path
    if not path.is_file():
        raise EmulatorFileError(
            f"There is no emulator at '{path}'; give a trained campaign, an emulator file, or one "
            f"of the ready-made names: {', '.join(sorted(ready))}."
        )
    return path
