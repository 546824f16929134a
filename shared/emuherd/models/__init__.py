"""Regression from a point's inputs to what is left of an observable after its baseline.

To add a model, implement `model.Model` in a new module or package here, and list it in `MODELS`.
Another package can give one through the entry point `emuherd.models`.
"""

from functools import cache
from importlib.metadata import entry_points
from typing import Annotated

from pydantic import AfterValidator

from emuherd.errors import InputError, suggest
from emuherd.models.gaussian_process.fitting import GAUSSIAN_PROCESS
from emuherd.models.model import ModelKind
from emuherd.models.polynomial.fitting import POLYNOMIAL

#: In the order in which a fit tries them: the quickest to predict comes first.
MODELS: dict[str, ModelKind] = {"polynomial": POLYNOMIAL, "gaussian_process": GAUSSIAN_PROCESS}


def find_model(name: str) -> ModelKind:
    """The kind of model of this name, in `MODELS` or else from an installed package."""
    return MODELS.get(name) or _installed_model(name)


@cache
def _installed_model(name: str) -> ModelKind:
    installed = entry_points(group="emuherd.models")
    if name not in installed.names:
        raise InputError(
            f"There is no model '{name}'; {suggest(name, [*MODELS, *installed.names])}"
        )
    return installed[name].load()


def check_model_name(name: str) -> str:
    """The name itself. Raises InputError if there is no such model."""
    find_model(name)
    return name


ModelName = Annotated[str, AfterValidator(check_model_name)]
