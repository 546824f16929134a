"""Linear inequalities, such as `w0 + wa < 0` or `H0 > 50`. They are parsed, and never run."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from emuherd.arrays import Values
from emuherd.baselines.derived import derived_quantity, missing_parameters

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NAME = r"[A-Za-z]\w*"
_TERM = re.compile(rf"\s*([-+])\s*(?:(?:({_NUMBER})\s*\*\s*)?({_NAME})|({_NUMBER}))\s*")
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Constraint:
    """Holds where the constant plus the weighted parameters is below zero."""

    text: str
    weights: dict[str, float]
    constant: float
    strict: bool

    @classmethod
    def parse(cls, text: str) -> "Constraint":
        """Read an inequality. Raises ValueError unless it is one, and linear."""
        unreadable = ValueError(
            f"'{text}' is not one linear inequality; write it like 'w0 + 0.5 * wa < 0'"
        )
        parts = re.split(r"([<>]=?)", text)
        if len(parts) != 3:
            raise unreadable
        left, relation, right = parts
        weights: dict[str, float] = {}
        for side, sign in ((left, 1), (right, -1)) if "<" in relation else ((left, -1), (right, 1)):
            signed = side if side.lstrip().startswith(("-", "+")) else f"+{side}"
            if _TERM.sub("", signed):
                raise unreadable
            for operator, factor, name, number in _TERM.findall(signed):
                weight = sign * float(operator + (factor or number or "1"))
                weights[name] = weights.get(name, 0) + weight
        constant = weights.pop("", 0.0)
        if not weights:
            raise unreadable
        return cls(text, weights, constant, strict="=" not in relation)

    def missing_parameters(self, parameters: Collection[str]) -> set[str]:
        """The parameters that it needs beyond these, by name or for a derived quantity."""
        return {
            missing for name in self.weights for missing in missing_parameters(name, parameters)
        }

    def holds(self, values: Values) -> Any:
        """Whether it holds: a bool for one point, and a mask for arrays of them."""
        total = self.constant
        for name, weight in self.weights.items():
            total = total + weight * quantity(name, values)
        return total < 0 if self.strict else total <= _ROUNDING


def quantity(name: str, values: Values) -> Any:
    """The value of a parameter or derived quantity. NaN, if it has none, breaks any constraint."""
    if name in values:
        return values[name]
    with np.errstate(all="ignore"):
        return derived_quantity(name, values)
