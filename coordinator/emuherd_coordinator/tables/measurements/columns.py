"""Decide which of a measurement's columns hold its coordinates, its values and its errors."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.observables import Observable
from emuherd_coordinator.tables.measurements import headings
from emuherd_coordinator.tables.measurements.comments import check_comments
from emuherd_coordinator.tables.measurements.headings import BinPosition, Heading, alphanumeric
from emuherd_coordinator.tables.table import Table
from emuherd_coordinator.tables.units import LOGARITHM, in_h_units, unit_words

#: Names of values that are a function of the observable, or may be. Spectra here are D_ell.
_DERIVED_QUANTITY = re.compile(
    r"^(c(l|ell|[tebp]{2})\w{0,2}|(l|ell)\w*c(l|ell)\w*|k\d?p\w*|dndm|d2|kk)$"
    r"|over|times|sq|percent|1e\d|delta|dimensionless|kappa|ratio|boost|resid|cumul"
)
_SIDES_TOLERANCE = 0.02  # Two-sided errors within this share of each other differ only by rounding.
_MAX_COLUMNS = 100
AxisColumns = dict[str, dict[BinPosition, Array]]


def expected_names(observable: Observable) -> list[str]:
    """Names that a measurement's header is likely to hold, which tell it from a title."""
    errors = ("std", "sigma", "error", "err", "var", "variance")
    return [*(a.name for a in observable.axes), observable.name, *headings.VALUE_SYMBOLS, *errors]


def read_columns(
    table: Table,
    observable: Observable,
    optional_axes: Collection[str],
    others: Collection[str],
    has_matrix: bool,
) -> tuple[AxisColumns, Array, Array | None]:
    """The columns for each axis, the values, and their standard deviations if the table has any.

    The axes' columns are found first, then those of errors, and the values among the rest. Any
    other column is ignored. `optional_axes` need no column, and `others` are the emulator's other
    observables.
    """
    if table.width > _MAX_COLUMNS:
        raise InputError(f"{table.path} has {table.width} columns; give each value a row.")
    _check_h(table, table.wording, observable.unit, *(axis.unit for axis in observable.axes))
    if not table.names:
        needed = [axis.name for axis in observable.axes if axis.name not in optional_axes]
        return _read_in_order(table, needed, has_matrix)

    rest = {i: Heading.parse(name) for i, name in enumerate(table.names) if name}
    axes: AxisColumns = {}
    for axis in observable.axes:
        positions = headings.axis_headings(axis.name, is_first=axis is observable.axes[0])
        for i in [i for i in rest if rest[i].name in positions]:
            _check_unit(table, heading := rest.pop(i), axis.unit)
            if positions[heading.name] in axes.setdefault(axis.name, {}):
                raise table.error(None, f"two columns give {axis.name}; keep one.")
            axes[axis.name][positions[heading.name]] = table.numbers([i])[:, 0]
        if axis.name not in (*axes, *optional_axes):
            raise table.error(
                None,
                f"its header, '{' '.join(table.names)[:80]}', has no column {axis.name}; give "
                f"{axis.name} itself, under that name or on the command line, or remove that line "
                "if it is a title.",
            )
    usual = {alphanumeric(observable.name), *headings.VALUE_SYMBOLS}
    names = usual | {heading.name for heading in rest.values()}
    errors = {i: h for i, h in rest.items() if h.name not in usual and h.is_error(names - {h.name})}
    value = _value_column(table, {i: rest[i] for i in rest if i not in errors}, observable, others)
    std = _read_std(table, errors, {*usual, rest[value].name}, rest[value].unit or observable.unit)
    return axes, table.numbers([value])[:, 0], std


def _read_in_order(
    table: Table, axes: Sequence[str], has_matrix: bool
) -> tuple[AxisColumns, Array, Array | None]:
    """With no header the columns are the axes, the value and, unless a matrix gives it, the std."""
    roles = [*axes, "value", *([] if has_matrix and table.width == len(axes) + 1 else ["std"])]
    if table.width != len(roles):
        raise InputError(
            f"{table.path} has {table.width} columns and no header, where {', '.join(roles)} are "
            "expected; name its columns, or give --z or --covariance for one that it lacks."
        )
    check_comments(table, 1 if "std" in roles else None)
    columns = dict(zip(roles, table.numbers(range(table.width)).T, strict=True))
    return {axis: {"centre": columns[axis]} for axis in axes}, columns["value"], columns.get("std")


def _value_column(
    table: Table, candidates: Mapping[int, Heading], observable: Observable, others: Collection[str]
) -> int:
    """The column that is named for the observable, or by a usual word or symbol, or the only one.

    It is refused if its heading names another observable, as DlEE for tt, or a function of this
    one, as lnP or Cl. A heading that the observable's description spells out, as dn/dlnM, passes.
    """
    name, all_names = alphanumeric(observable.name), [h.name for h in candidates.values()]
    for names in ([name], headings.VALUE_WORDS, headings.VALUE_SYMBOLS, all_names):
        if columns := [i for i in candidates if candidates[i].name in names]:
            break
    if len(columns) != 1:
        raise InputError(
            f"It is unclear what the columns of {table.path} hold; call the values "
            f"{observable.name}, and one column of errors std."
        )
    heading = candidates[columns[0]]
    text = heading.text.removesuffix(heading.unit)
    words = {*map(alphanumeric, re.split(r"[\W_]", text)), re.sub("^(dl|dell|d)", "", heading.name)}
    names_another = (words | {heading.name}) & ({*map(alphanumeric, others)} - {name})
    is_derived = LOGARITHM.search(heading.text) or _DERIVED_QUANTITY.search(heading.name)
    letters = alphanumeric(text)
    is_described = len(letters) > 4 and letters in alphanumeric(observable.description)
    if heading.name != name and not is_described and (names_another or is_derived):
        raise InputError(
            f"{table.path} has the column {heading.text}, which is not {observable.label}: "
            f"{observable.description}; convert it or, if it is that, call it {observable.name}."
        )
    _check_unit(table, heading, observable.unit)
    return columns[0]


def _read_std(
    table: Table, errors: Mapping[int, Heading], value_names: Collection[str], unit: str
) -> Array | None:
    """The standard deviations, from one column of errors or from two equal sides of one kind.

    The lower side may carry a minus sign. Any other error that isn't positive keeps its sign, to
    be refused with its line.
    """
    if not errors:
        check_comments(table, None)
        return None
    power, *other_powers = {heading.error_power(value_names) for heading in errors.values()}
    sides = {heading.side for heading in errors.values()}
    one_or_both_sides = len(errors) == len(sides) == (1 if "" in sides else 2)
    if power is None or other_powers or not one_or_both_sides:
        raise InputError(
            f"It is unclear what errors {table.path} has in "
            f"{', '.join(repr(h.text) for h in errors.values())}; give one column in the values' "
            "own unit, called std, variance or inverse_variance."
        )
    check_comments(table, power)
    for heading in errors.values():
        # A variance's unit would pass for the values', as powers aren't compared.
        squared = power == 1 and re.search(r"(Mpc|h\))\W*6|K\W*4", heading.unit)
        if heading.unit and (squared or unit_words(heading.unit) != unit_words(unit)):
            raise InputError(
                f"{table.path} has the column '{heading.text}'; give one-sigma errors in the "
                "values' own unit."
            )
        _check_h(table, heading.text, unit)
    both = table.numbers(list(errors))
    both = np.abs(both) if len(errors) == 2 else both
    table.refuse_rows(
        np.ptp(both, axis=1) > _SIDES_TOLERANCE * np.abs(both).max(axis=1),
        "its two errors differ, and the likelihood is Gaussian; leave out such rows, or give the "
        "error that you choose in one column, std.",
    )
    error = both.mean(axis=1)
    return np.sign(error) * np.abs(np.where(error, error, 1)) ** (1 / power)


def _check_unit(table: Table, heading: Heading, unit: str) -> None:
    """Refuse another unit than the emulator's. If that has none, refuse only a factor, as 1e-3."""
    _check_h(table, heading.text, unit)
    words = unit_words(heading.unit)
    if words and words != unit_words(unit) and (unit or "10" in words or "e" in words):
        raise InputError(
            f"{table.path} has the column '{heading.text}', and the emulator's unit is "
            f"{unit or 'none'}; convert it or, if it is in that, remove the brackets."
        )


def _check_h(table: Table, text: str, *units: str) -> None:
    """Refuse a text that is in h units where the emulator's `units` are not, or the reverse."""
    if {with_h := in_h_units(text), in_h_units(*units)} == {True, False}:
        raise InputError(
            f"{table.path} says that its units are {'with' if with_h else 'without'} h; "
            f"{'add' if with_h else 'leave out'} --h-units, with all columns in such units."
        )
