"""Read the redshift distributions of a survey's sources."""

import re
from pathlib import Path

import numpy as np

from emuherd.arrays import Array
from emuherd_coordinator.tables import read_table
from emuherd_coordinator.tables.table import Table

_CENTRE = re.compile(r"(?i)(z|redshift)([ _-]?(mid|cent(re|er)|mean))?")
_EDGE = re.compile(r"(?i)z[ _-]?(low?|min|hi(gh)?|max)")


def read_n_of_z(path: Path) -> tuple[Array, Array, list[str]]:
    """Return rising redshifts, each bin's dn/dz at them as (bins, redshifts), and its column.

    Every column is a bin, but for the redshifts, the edges of their steps, and row numbers.
    """
    table = read_table(path, ("z", "redshift", "z_mid", "z_low", "z_high"))
    z, taken = _redshifts(table)
    numbering = [place for place, name in enumerate(table.names) if not name]
    bins = [place for place in range(table.width) if place not in (*taken, *numbering)]
    if not bins:
        raise table.error(None, "there is no n(z); add a column for each bin of sources.")
    counts, order = table.numbers(bins), np.argsort(z)
    table.refuse_rows(z < 0, "a redshift is negative.")
    table.refuse_rows(np.isin(z, z[order][1:][np.diff(z[order]) == 0]), "a redshift comes twice.")
    for place, column in zip(bins, counts[order].T, strict=True):
        if len(z) > 2 and np.allclose(np.diff(column), np.diff(z[order]), rtol=1e-3):
            raise table.error(
                None,
                f"column {place + 1} rises as the redshifts do, so it is no n(z); take it out, or "
                "name the edges of their steps z_low and z_high.",
            )
    columns = [table.names[place][:40] if table.names else str(place + 1) for place in bins]
    return z[order], counts[order].T, columns


def _redshifts(table: Table) -> tuple[Array, list[int]]:
    """The redshifts, and the columns that are about them."""
    centres, edges = (
        [place for place, name in enumerate(table.names) if pattern.fullmatch(name)]
        for pattern in (_CENTRE, _EDGE)
    )
    if not table.names:
        centres = [0]
    if len(centres) > 1 or (not centres and len(edges) != 2):
        raise table.error(None, "name one column z, or two z_low and z_high.")
    return table.numbers(centres or edges).mean(axis=1), centres + edges
