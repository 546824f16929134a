"""Which of a measurement's columns holds what: its places, its values and its errors."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.observables import Observable
from emuherd_coordinator.tables.measurements.comments import check_comments
from emuherd_coordinator.tables.measurements.headings import (
    LOGARITHM,
    VALUE_SYMBOLS,
    VALUES,
    Edge,
    Heading,
    edge_names,
    has_h,
    squashed,
    unit_words,
)
from emuherd_coordinator.tables.table import Table

#: Names of values that are a function of the observable, or may be. Spectra here are D_ell.
_ANOTHER_QUANTITY = re.compile(
    r"^(c(l|ell|[tebp]{2})\w{0,2}|(l|ell)\w*c(l|ell)\w*|k\d?p\w*|dndm|d2|kk)$"
    r"|over|times|sq|percent|1e\d|delta|dimensionless|kappa|ratio|boost|resid|cumul"
)
#: Two-sided errors within this share of each other differ only by rounding.
_EQUAL = 0.02
_MOST_COLUMNS = 100


@dataclass(frozen=True)
class Columns:
    #: By axis, and by what each is of its bins.
    places: dict[str, dict[Edge, Array]]
    values: Array
    std: Array | None


def expected_names(observable: Observable) -> list[str]:
    errors = ("std", "sigma", "error", "err", "var", "variance")
    return [*(axis.name for axis in observable.axes), observable.name, *VALUE_SYMBOLS, *errors]


def read_columns(
    table: Table,
    observable: Observable,
    unplaced: Collection[str],
    others: Collection[str],
    *,
    has_matrix: bool,
) -> Columns:
    """`unplaced` are the axes that need no column. `others` are the other observables."""
    if table.width > _MOST_COLUMNS:
        raise InputError(f"{table.path} has {table.width} columns; give each value a row.")
    units = [observable.unit, *(axis.unit for axis in observable.axes)]
    _check_h(table, table.wording, units)
    if not table.names:
        free = [axis.name for axis in observable.axes if axis.name not in unplaced]
        return _by_order(table, free, has_matrix=has_matrix)

    rest = {at: Heading.parse(name) for at, name in enumerate(table.names) if name}
    places: dict[str, dict[Edge, Array]] = {}
    for index, axis in enumerate(observable.axes):
        edges = edge_names(axis.name, first=not index)
        for at in [at for at, each in rest.items() if each.name in edges]:
            _check_unit(table, heading := rest.pop(at), axis.unit)
            if edges[heading.name] in places.setdefault(axis.name, {}):
                raise InputError(f"{table.place(None)}: two columns give {axis.name}; keep one.")
            places[axis.name][edges[heading.name]] = table.numbers([at])[:, 0]
        if axis.name not in (*places, *unplaced):
            raise InputError(
                f"{table.place(None)}: its header, '{' '.join(table.names)[:80]}', has no column "
                f"{axis.name}; give {axis.name} itself, under that name or on the command line, "
                "or remove that line if it is a title."
            )
    own = {squashed(observable.name), *VALUE_SYMBOLS}
    names = own | {each.name for each in rest.values()}
    errors = {at: h for at, h in rest.items() if h.name not in own and h.is_error(names - {h.name})}
    left = {at: each for at, each in rest.items() if at not in errors}
    value = _value_column(table, left, observable, others)
    std = _std(table, errors, {*own, left[value].name}, left[value].unit or observable.unit)
    return Columns(places, table.numbers([value])[:, 0], std)


def _by_order(table: Table, free: Sequence[str], *, has_matrix: bool) -> Columns:
    roles = [*free, "value", *([] if has_matrix and table.width == len(free) + 1 else ["std"])]
    if table.width != len(roles):
        raise InputError(
            f"{table.path} has {table.width} columns and no header, where {', '.join(roles)} are "
            "expected; name its columns, or give --z or --covariance for one that it lacks."
        )
    check_comments(table, 1 if "std" in roles else None)
    found = dict(zip(roles, table.numbers(range(table.width)).T, strict=True))
    return Columns(
        {name: {"centre": found[name]} for name in free}, found["value"], found.get("std")
    )


def _value_column(
    table: Table, left: Mapping[int, Heading], observable: Observable, others: Collection[str]
) -> int:
    """The one that is named for the observable, or by a usual symbol, or else the only one."""
    name = squashed(observable.name)
    choices = (
        [at for at, each in left.items() if each.name in names]
        for names in ([name], VALUES, VALUE_SYMBOLS, [each.name for each in left.values()])
    )
    found = next(filter(None, choices), [])
    if len(found) != 1:
        raise InputError(
            f"It is unclear what the columns of {table.path} hold; call the values "
            f"{observable.name}, and one column of errors std."
        )
    heading = left[found[0]]
    typed = heading.typed.removesuffix(heading.unit)
    words = {*map(squashed, re.split(r"[\W_]", typed)), re.sub("^(dl|dell|d)?", "", heading.name)}
    another = (words | {heading.name}) & ({*map(squashed, others)} - {name})
    # The description may spell it out, as dn/dlnM.
    described = len(squashed(typed)) > 4 and squashed(typed) in squashed(observable.description)
    function = LOGARITHM.search(heading.typed) or _ANOTHER_QUANTITY.search(heading.name)
    if heading.name != name and not described and (another or function):
        raise InputError(
            f"{table.path} has the column {heading.typed}, which is not {observable.label}: "
            f"{observable.description}; convert it or, if it is that, call it {observable.name}."
        )
    _check_unit(table, heading, observable.unit)
    return found[0]


def _std(
    table: Table, errors: Mapping[int, Heading], values: Collection[str], unit: str
) -> Array | None:
    if not errors:
        check_comments(table, None)
        return None
    power, *rest = {each.error_power(values) for each in errors.values()}
    sides = {each.side for each in errors.values()}
    one_or_two = len(errors) == len(sides) == (1 if "" in sides else 2)
    if power is None or rest or not one_or_two:
        raise InputError(
            f"It is unclear what errors {table.path} has in "
            f"{', '.join(repr(each.typed) for each in errors.values())}; give one column in the "
            "values' own unit, called std, variance or inverse_variance."
        )
    check_comments(table, power)
    for heading in errors.values():
        # A variance's unit would pass for the values', as powers aren't compared.
        squared = power == 1 and re.search(r"(Mpc|h\))\W*6|K\W*4", heading.unit)
        if heading.unit and (squared or unit_words(heading.unit) != unit_words(unit)):
            raise InputError(
                f"{table.path} has the column '{heading.typed}'; give one-sigma errors in the "
                "values' own unit."
            )
        _check_h(table, heading.typed, [unit])
    found = table.numbers(list(errors))
    found = np.abs(found) if len(errors) == 2 else found  # The lower one may have its sign.
    for row in np.flatnonzero(np.ptp(found, axis=1) > _EQUAL * np.abs(found).max(axis=1)):
        raise InputError(
            f"{table.place(int(row))}: its two errors differ, and the likelihood is Gaussian; "
            "leave out such rows, or give the error that you choose in one column, std."
        )
    found = found.mean(axis=1)
    return np.sign(found) * np.abs(np.where(found, found, 1)) ** (1 / power)


def _check_unit(table: Table, heading: Heading, unit: str) -> None:
    _check_h(table, heading.typed, [unit])
    said = unit_words(heading.unit)
    if said and said != unit_words(unit) and (unit or "10" in said or "e" in said):
        raise InputError(
            f"{table.path} has the column '{heading.typed}', and the emulator's unit is "
            f"{unit or 'none'}; convert it or, if it is in that, remove the brackets."
        )


def _check_h(table: Table, text: str, units: Sequence[str]) -> None:
    said, in_h = has_h(text), has_h(" | ".join(units))
    if None not in (said, in_h) and said != in_h:
        raise InputError(
            f"{table.path} says that its units are {'with' if said else 'without'} h; "
            f"{'add' if said else 'leave out'} --h-units, with all columns in such units."
        )
