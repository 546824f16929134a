"""Pair the rows of parameters and outputs that carry labels, as pandas' objects do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError, listed
from emuherd.fitting.datasets.labels import Labels, as_labels, find_labels, pair_rows


def paired_columns(
    parameters: Any, outputs: Any
) -> tuple[dict[str, Any], dict[str, Any], list[int], list[str]]:
    """Both without their labels, and with their rows in one order.

    Also returns which rows of the outputs those are, or none if they weren't moved, and sentences
    on what was left out. A plain array has no labels, and is taken in the order of the other side.
    """
    if hasattr(outputs, "iloc") and outputs.ndim == 1:  # A Series.
        outputs = {"output": outputs}
    (left, left_labels), (right, right_labels) = map(_unlabelled, (parameters, outputs))
    labels = left_labels, right_labels
    notes = [f"'{name}' labels the rows, and is no parameter." for name in left_labels.columns]
    if not all(each.index for each in labels):  # A shuffled table beside a plain array is usual.
        labels = Labels(left_labels.names), Labels(right_labels.names)
    if not (left and right and any(each.names or each.index for each in labels)):
        return left, right, [], notes
    rows, partners, lone = pair_rows(_as_matrix(left), _as_matrix(right), labels)
    if rows == partners and not lone:
        return left, right, [], notes
    for given in (left, right) if len(rows) == len(partners) else ():
        if len({hasattr(each, "iloc") for each in given.values()}) > 1:
            raise InputError(
                "The parameters and the outputs have different indexes, and some plain arrays "
                "could follow either; put all in one order, as with outputs.loc[parameters.index]."
            )
    left = {name: np.asanyarray(each)[rows] for name, each in left.items()}
    right = {name: np.asanyarray(each)[partners] for name, each in right.items()}
    return left, right, partners, notes + lone


def _unlabelled(given: Any) -> tuple[dict[str, Any], Labels]:
    if fields := getattr(getattr(given, "dtype", None), "names", None):  # A record array.
        given = {name: given[name] for name in fields}
    if not hasattr(given, "keys"):
        raise InputError("Give parameters and axes as mappings from their names to arrays.")
    columns = {name: given[name] for name in given.keys()}  # noqa: SIM118
    indexed = {name: each for name, each in columns.items() if hasattr(each, "iloc")}
    index = next(iter(indexed.values())).index if indexed else None
    for name, each in indexed.items():
        if not each.index.equals(index):
            raise InputError(
                f"{name} and {next(iter(indexed))} have different indexes; join them in one table."
            )
    flat = {}
    for name, each in columns.items():
        if getattr(each, "ndim", None) == 1 or (
            isinstance(each, list) and all(map(np.isscalar, each))
        ):
            cells = np.asarray(each)
            numeric = cells.dtype.kind in "fiub"
            flat[str(name)] = cells.astype(float) if numeric else np.array(as_labels(cells), object)
    # Columns of more dimensions are counted, but label nothing.
    others = {str(name): np.zeros(0) for name in columns if str(name) not in flat}
    labels = find_labels(flat | others, others)
    if index is not None and not labels.index:
        labels = replace(labels, index=as_labels(index))
    columns = {name: each for name, each in columns.items() if str(name) not in labels.columns}
    count = len(labels.names or labels.index)
    for name in (
        name for name, each in columns.items() if count and np.shape(each)[:1] != (count,)
    ):
        raise InputError(f"{name} has the shape {np.shape(columns[name])}; give it {count} rows.")
    return columns, labels


def _as_matrix(columns: Mapping[str, Any]) -> Array:
    try:
        arrays = [np.asarray(each, float) for each in columns.values()]
        return np.hstack([each.reshape(len(each), -1) for each in arrays])
    except (TypeError, ValueError):
        raise InputError(
            f"{listed([*columns])} must hold only real numbers, with one row for each point."
        ) from None
