"""Pair the rows of parameters and outputs that carry labels, as pandas' objects do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from emuherd.errors import InputError
from emuherd.fitting.labels import Labels, as_labels, find_labels, pair_rows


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
    if not (all(each.names for each in labels) or all(each.index for each in labels)):
        return left, right, [], notes
    tables = [_as_matrix(*each) for each in ((left, left_labels), (right, right_labels))]
    rows, partners, lone = pair_rows(tables[0], tables[1], labels)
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
    return {n: each for n, each in columns.items() if str(n) not in labels.columns}, labels


def _as_matrix(columns: Mapping[str, Any], labels: Labels) -> Any:
    count = len(labels.names or labels.index)
    for name, each in columns.items():
        if np.shape(each)[:1] != (count,):
            raise InputError(f"{name} has the shape {np.shape(each)}; give it {count} rows.")
    try:
        return np.hstack([np.asarray(each, float).reshape(count, -1) for each in columns.values()])
    except (TypeError, ValueError):
        raise InputError("Give parameters and outputs as arrays of real numbers.") from None
