"""Take the labels off parameters and outputs that are given in Python, and align their rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from emuherd.errors import InputError
from emuherd.fitting.datasets.labels import Labels, as_labels, find_labels
from emuherd.fitting.datasets.pairing import pair_rows


def aligned_columns(
    parameters: Any, outputs: Any
) -> tuple[dict[str, Any], dict[str, Any], list[int], list[str]]:
    """The parameters and the outputs without their labels, and with their rows in one order.

    Also returns which rows of the outputs those are, or none if no row moved, and notes on what
    was left out. Indexes count only if both sides have one: a shuffled DataFrame beside a plain
    array in the same order is usual.
    """
    if _is_pandas(outputs) and outputs.ndim == 1:
        outputs = {"output": outputs}
    (x, x_labels), (y, y_labels) = _split_labels(parameters), _split_labels(outputs)
    notes = [f"'{name}' labels the rows, and is no parameter." for name in x_labels.columns]
    if not (x_labels.index and y_labels.index):
        x_labels, y_labels = Labels(x_labels.names), Labels(y_labels.names)
    if not (x and y and (x_labels.index or x_labels.names or y_labels.names)):
        return x, y, [], notes
    x_rows, y_rows, unpaired = pair_rows(x, y, x_labels, y_labels)
    if x_rows == y_rows and not unpaired:
        return x, y, [], notes
    mixed = any(len({*map(_is_pandas, side.values())}) > 1 for side in (x, y))
    if mixed and len(x_rows) == len(y_rows):
        raise InputError(
            "The parameters and the outputs have different indexes, and some plain arrays "
            "could follow either; put all in one order, as with outputs.loc[parameters.index]."
        )
    x = {name: np.asanyarray(column)[x_rows] for name, column in x.items()}
    y = {name: np.asanyarray(column)[y_rows] for name, column in y.items()}
    return x, y, y_rows, notes + unpaired


def _is_pandas(value: Any) -> bool:
    """Whether it is a Series or a DataFrame, told without importing pandas."""
    return hasattr(value, "iloc")


def _split_labels(table: Any) -> tuple[dict[str, Any], Labels]:
    """The data columns and the labels of a mapping, a DataFrame or a record array."""
    fields = getattr(getattr(table, "dtype", None), "names", None)
    if not fields and not hasattr(table, "keys"):
        raise InputError("Give parameters and axes as mappings from their names to arrays.")
    columns = {name: table[name] for name in fields or table.keys()}
    indexed = [name for name, column in columns.items() if _is_pandas(column)]
    index = columns[indexed[0]].index if indexed else None
    for name in indexed:
        if not columns[name].index.equals(index):
            raise InputError(
                f"{name} and {indexed[0]} have different indexes; join them in one table."
            )
    flat = {}
    for name, column in columns.items():
        is_flat_list = isinstance(column, list) and all(map(np.isscalar, column))
        if is_flat_list or getattr(column, "ndim", None) == 1:
            cells = np.asarray(column)
            numeric = cells.dtype.kind in "fiub"
            flat[str(name)] = cells.astype(float) if numeric else np.array(as_labels(cells), object)
    # Arrays of more dimensions label nothing, but they show that a flat column isn't the only one.
    others = {str(name): np.zeros(0) for name in columns if str(name) not in flat}
    labels = find_labels(flat | others, exclude=others)
    if index is not None and not labels.index:
        labels = replace(labels, index=as_labels(index))
    columns = {name: data for name, data in columns.items() if str(name) not in labels.columns}
    count = len(labels.names or labels.index)
    for name, column in columns.items():
        if count and np.shape(column)[:1] != (count,):
            raise InputError(f"{name} has the shape {np.shape(column)}; give it {count} rows.")
    return columns, labels
