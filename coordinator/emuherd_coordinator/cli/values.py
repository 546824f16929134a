"""Numbers as they are typed on a command line."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated

import numpy as np
import typer

from emuherd.arrays import Array
from emuherd.errors import InputError

EmulatorName = Annotated[str, typer.Argument(help="A ready-made name, a file or a campaign.")]
At = Annotated[
    list[str] | None, typer.Option(metavar="AXIS=VALUE", help="Any axis, by its own name.")
]
HUnits = Annotated[bool, typer.Option("--h-units", help="In Mpc/h, h/Mpc and solar masses/h.")]


def pairs(texts: Iterable[str] | None) -> dict[str, str]:
    """Parse texts of the form name=value."""
    parsed: dict[str, str] = {}
    for text in texts or ():
        name, sign, value = (part.strip() for part in text.partition("="))
        if not sign:
            raise InputError(f"'{text}' is not name=value, as in h=0.7.")
        if name in parsed:
            raise InputError(f"{name} is given twice; keep one.")
        parsed[name] = value
    return parsed


def numbers(name: str, text: str, between: str = ",", count: int | None = None) -> list[float]:
    """Parse finite numbers with `between` between them: `count` of them, if that is given."""
    try:
        values = [float(part) for part in text.split(between)]
    except ValueError:
        values = []
    if not values or len(values) != (count or len(values)) or not all(map(math.isfinite, values)):
        several = f"{count or 'some'} numbers with '{between}' between"
        raise InputError(f"{name} takes {'one number' if count == 1 else several}, not '{text}'.")
    return values


def axis_values(named: Mapping[str, list[str] | None], at: list[str] | None) -> dict[str, Array]:
    """The values for each axis, from options such as --z and from --at."""
    texts = [f"{name}={','.join(given)}" for name, given in named.items() if given]
    return {name: np.array(numbers(name, text)) for name, text in pairs(texts + (at or [])).items()}


def held_axes(at: list[str] | None, **named: float | None) -> dict[str, float]:
    """The one value at which each axis is held, from options such as --z and from --at."""
    texts = pairs([*(f"{name}={v}" for name, v in named.items() if v is not None), *(at or ())])
    return {name: numbers(name, text, count=1)[0] for name, text in texts.items()}
