"""Call Cobaya as our commands would: quietly, with one sentence for a mistake."""

import io
import logging
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from emuherd.cobaya import EmulatorTheory  # First, as it says what to do if Cobaya is missing.

# isort: split
from cobaya.component import ComponentNotFoundError, ComponentNotInstalledError
from cobaya.log import LoggedError
from cobaya.model import Model, get_model
from cobaya.yaml import InputImportError, InputSyntaxError, yaml_dump, yaml_load_file

from emuherd.arrays import Array
from emuherd.errors import EmuherdError, InputError
from emuherd_coordinator.storage.relocation import text_after_move

THEORY = "emuherd.cobaya.EmulatorTheory"


class CannotResumeError(InputError):
    """A chain that is there can't be continued."""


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
            "COBAYA_PACKAGES_PATH, as --packages-path, or as "
            "likelihood.packages_path in campaign.toml."
        ) from None
    except (ComponentNotFoundError, InputImportError, ModuleNotFoundError) as error:
        raise InputError(f"{_missing_module(error)}; install it, or mend the name.") from None
    except LoggedError as error:
        if re.search("--allow-changes|Resuming not possible|Cannot resume", str(error)):
            raise CannotResumeError(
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
        if re.search(rb"(?m)^ *\t", path.read_bytes()):
            raise InputError(
                f"{path} is indented with tabs, which YAML forbids; use spaces."
            ) from None
        raise InputError(f"{path} is not valid YAML in UTF-8: {_one_line(error)}") from None
    if not isinstance(info, dict) or not isinstance(info.get("likelihood"), dict):
        raise InputError(f"{path} is no input for Cobaya, as it has no 'likelihood' block.")
    return info


def yaml_text(info: Mapping[str, Any]) -> str:
    """Cobaya's input as the text of a YAML."""
    return yaml_dump(dict(info))


def open_model(info: Mapping[str, Any], *, stop_at_error: bool = True) -> Model:
    """Build Cobaya's model from its input, with its theories' logging silenced."""
    try:
        with calling_cobaya(), redirect_stdout(io.StringIO()):  # Some likelihoods print pages.
            model = get_model({**info, "debug": logging.CRITICAL, "stop_at_error": stop_at_error})
    except EmuherdError:
        raise
    except Exception as error:  # A likelihood may raise anything.
        cause = f" ({_one_line(error.__context__)[:-1]})" if error.__context__ else ""
        raise InputError(
            f"Cobaya can't set the analysis up: {_one_line(error)[:-1]}{cause}; check that "
            "cobaya-run takes this input here, from this folder."
        ) from None
    for theory in model.theory.values():
        theory.log = logging.Logger("silent", logging.CRITICAL)
    return model


def try_sample(model: Model, sample: Array) -> tuple[float, str]:
    """The log-posterior, or minus infinity and the words of a likelihood's error.

    Such an error would end a chain, but trials go further than a chain does.
    """
    logging.disable(logging.ERROR)
    try:
        with np.errstate(all="ignore"):
            value = model.logposterior(sample, return_derived=False, cached=False).logpost
    except LoggedError as error:
        return -np.inf, _one_line(error)[:-1]
    finally:
        logging.disable(logging.NOTSET)
    return float(value) if np.isfinite(value) else -np.inf, ""


def emulator_theory(model: Model) -> EmulatorTheory | None:
    """The emulator among a model's theories, if it has one."""
    return next((t for t in model.theory.values() if isinstance(t, EmulatorTheory)), None)


def _missing_module(error: BaseException) -> str:
    """A clause on the module that can't be imported, which Cobaya wraps in errors of its own."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ModuleNotFoundError):
        cause = cause.__context__
    if (
        isinstance(cause, ModuleNotFoundError)
        and cause.name
        and not cause.name.startswith("cobaya.")
    ):
        return f"The analysis needs the Python module '{cause.name}', which is missing"
    return re.split(r'\. | in "<unicode string>"', _one_line(error))[0].rstrip(".")


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split()).rstrip(".") + "."
