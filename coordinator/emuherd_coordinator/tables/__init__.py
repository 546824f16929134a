"""Read tables as people save them.

`read_table` serves every command. `points`, `results` and `measurements` say what the columns
mean. Where a table could be read in two ways, they raise an error that asks the user, and never
guess.
"""

from collections.abc import Collection
from pathlib import Path

from emuherd_coordinator.tables import binary, text
from emuherd_coordinator.tables.table import Table


def read_table(path: Path, expected: Collection[str] = ()) -> Table:
    """Read a text or binary table. `expected` column names help to tell its header from a title."""
    if binary.is_binary(path):
        return binary.as_table(path, binary.read_arrays(path))
    return text.read_text(path, expected)
