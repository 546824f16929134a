"""Linear inequalities, such as `w0 + wa < 0` or `H0 > 50`. Parsed, never evaluated."""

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

    def lacking(self, parameters: Collection[str]) -> set[str]:
        """What it names, or needs for a derived quantity that it names, beyond these."""
        return {each for name in self.weights for each in missing_parameters(name, parameters)}

    def holds(self, values: Values) -> Any:
        """True or false for one point; a mask for arrays of them."""
        total = self.constant
        for name, weight in self.weights.items():
            total = total + weight * quantity(name, values)
        return total < 0 if self.strict else total <= _ROUNDING


def quantity(name: str, values: Values) -> Any:
    """A parameter or derived quantity. One with no value is NaN, which breaks any constraint."""
    if name in values:
        return values[name]
    with np.errstate(all="ignore"):
        return derived_quantity(name, values)
