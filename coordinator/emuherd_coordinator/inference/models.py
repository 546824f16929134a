"""Open Cobaya's models as our commands would: quietly, with one sentence for a mistake."""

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

THEORY = "emuherd.cobaya.EmulatorTheory"


@contextmanager
def speaking_plainly() -> Iterator[None]:
    """Cobaya writes its progress to standard output, and takes over logging for good."""
    root, hook = logging.getLogger(), sys.excepthook
    handlers, level = list(root.handlers), root.level
    try:
        with redirect_stdout(sys.stderr):
            yield
    except ComponentNotInstalledError as error:
        raise InputError(
            f"{_one_line(error)} If you have it already, name Cobaya's packages folder in "
            "COBAYA_PACKAGES_PATH."
        ) from None
    except LoggedError as error:
        raise InputError(_one_line(error)) from None
    finally:
        root.handlers, sys.excepthook = handlers, hook
        root.setLevel(level)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with speaking_plainly():
            info = yaml_load_file(str(path))
    except (InputSyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid YAML in UTF-8: {_one_line(error)}") from None
    if not isinstance(info, dict) or not isinstance(info.get("likelihood"), dict):
        raise InputError(f"{path} is no input for Cobaya, as it has no 'likelihood' block.")
    return info


def open_model(info: Mapping[str, Any]) -> tuple[Model, EmulatorTheory]:
    with speaking_plainly():
        model = get_model({**info, "debug": logging.CRITICAL, "stop_at_error": True})
    theory = emulator_theory(model)
    if theory is None:
        raise InputError(f"The chain's theory is not {THEORY}, so there is nothing to verify.")
    theory.log.setLevel(logging.CRITICAL)
    return model, theory


def emulator_theory(model: Model) -> EmulatorTheory | None:
    return next((each for each in model.theory.values() if isinstance(each, EmulatorTheory)), None)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".") + "."
