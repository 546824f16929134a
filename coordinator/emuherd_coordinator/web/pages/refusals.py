"""Say why an emulator won't answer, without the labels that its file gives to constraints."""

import re

from emuherd.errors import InputError, OutsideError
from emuherd.parameters import ParameterSpace

#: By how a constraint's label begins. Any other is the owner's.
_REASONS = {
    "trained_": "No training point lies near these values",
    "physics_": "Physics forbids these values",
    "": "The campaign leaves these values out",
}
_LONG_NUMBER = re.compile(r"\d+\.\d{6,}(e[-+]?\d+)?")
_SIGNS = {"<=": "≤", ">=": "≥", " * ": " "}


def plain_refusal(error: InputError, space: ParameterSpace) -> str:
    """A sentence on what is wrong with the values that were asked for."""
    for label, inequality in space.constraints.items():
        if isinstance(error, OutsideError) and error.edge == inequality:
            reason = next(words for start, words in _REASONS.items() if label.startswith(start))
            return f"{reason}. The emulator answers only where {_readable(inequality)}."
    return str(error)


def _readable(inequality: str) -> str:
    text = _LONG_NUMBER.sub(lambda number: f"{float(number[0]):.6g}", inequality)
    for typed, sign in _SIGNS.items():
        text = text.replace(typed, sign)
    return re.sub(r"(?<=\w) ([-+])(?=\d)", r" \1 ", text)
