"""Call Cobaya as our commands would: quietly, with one sentence for a mistake."""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from emuherd.cobaya import EmulatorTheory  # First, as it says what to do if Cobaya is missing.

# isort: split
from cobaya.component import ComponentNotInstalledError
from cobaya.log import LoggedError
from cobaya.model import Model, get_model
from cobaya.yaml import InputSyntaxError, yaml_load_file

from emuherd.errors import InputError
from emuherd_coordinator.storage.relocation import text_after_move

THEORY = "emuherd.cobaya.EmulatorTheory"


@contextmanager
def calling_cobaya() -> Iterator[None]:
    """Run a block that calls Cobaya, and turn its errors into ours.

    Cobaya writes its progress to standard output, so that goes to standard error here. It also
    takes over logging for good, so that is put back afterwards.
    """
    root, hook = logging.getLogger(), sys.excepthook
    handlers, level = list(root.handlers), root.level
    try:
        with redirect_stdout(sys.stderr):
            yield
    except ComponentNotInstalledError as error:
        raise InputError(
            f"{_one_line(error)} If you have it already, name Cobaya's packages folder in "
            "COBAYA_PACKAGES_PATH, as --packages-path to 'emuherd sample', or as "
            "likelihood.packages_path in campaign.toml."
        ) from None
    except LoggedError as error:
        if "--allow-changes" in str(error):  # An option of cobaya-run's.
            raise InputError(
                "The chain that is there is of another analysis; give another --output, or "
                "replace it with --force."
            ) from None
        raise InputError(_one_line(error)) from None
    finally:
        root.handlers, sys.excepthook = handlers, hook
        root.setLevel(level)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a Cobaya input file, with its paths corrected if its campaign has moved."""
    try:
        with calling_cobaya():
            info = yaml_load_file(str(path), text_after_move(path))
    except (InputSyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid YAML in UTF-8: {_one_line(error)}") from None
    if not isinstance(info, dict) or not isinstance(info.get("likelihood"), dict):
        raise InputError(f"{path} is no input for Cobaya, as it has no 'likelihood' block.")
    return info


def open_model(info: Mapping[str, Any]) -> Model:
    """Build Cobaya's model from its input, with its theories' logging silenced."""
    with calling_cobaya():
        model = get_model({**info, "debug": logging.CRITICAL, "stop_at_error": True})
    for theory in model.theory.values():
        theory.log = logging.Logger("silent", logging.CRITICAL)
    return model


def emulator_theory(model: Model) -> EmulatorTheory | None:
    """The emulator among a model's theories, if it has one."""
    return next((t for t in model.theory.values() if isinstance(t, EmulatorTheory)), None)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".") + "."
