"""Regression from a point's inputs to what is left of an observable after its baseline.

To add a model, implement `model.Model` in a new module or package here, and list it in `MODELS`.
"""

from typing import Annotated

from pydantic import AfterValidator

from emuherd.errors import InputError, suggest
from emuherd.models.gaussian_process.fitting import GAUSSIAN_PROCESS
from emuherd.models.model import ModelKind
from emuherd.models.polynomial.fitting import POLYNOMIAL

#: In the order in which a fit tries them: the quickest to predict comes first.
MODELS: dict[str, ModelKind] = {"polynomial": POLYNOMIAL, "gaussian_process": GAUSSIAN_PROCESS}


def check_model_name(name: str) -> str:
    if name not in MODELS:
        raise InputError(f"There is no model '{name}'; {suggest(name, MODELS)}")
    return name


ModelName = Annotated[str, AfterValidator(check_model_name)]
