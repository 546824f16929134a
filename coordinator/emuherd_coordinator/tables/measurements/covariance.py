"""A measurement's covariance, from a matrix that may be a correlation matrix or an inverse."""

import re
from pathlib import Path

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd_coordinator.tables import read_table

_INVERSE = re.compile(r"(?i)inv|icov|prec|fisher")
#: A covariance's errors may be this many times those in the measurement's own column.
_LEAST, _MOST = 0.7, 3


def read_covariance(path: Path, values: Array, std: Array | None) -> Array:
    """`std` is the measurement's own column of errors, which tells what kind of matrix it is."""
    matrix, description = _read_matrix(path, len(values))
    sizes = np.sqrt(matrix.diagonal())
    correlation = matrix / np.outer(sizes, sizes)
    inverse = np.linalg.inv(correlation) / np.outer(sizes, sizes)
    is_correlation = any(np.allclose(matrix.diagonal(), one, rtol=1e-4) for one in (1, 100))
    if std is not None:
        if is_correlation:
            return correlation * np.outer(std, std)
        ratios = [np.sqrt(each.diagonal()) / std for each in (matrix, inverse)]
        nearest = int(np.argmin([np.abs(np.log(each)).mean() for each in ratios]))
        if not _LEAST < np.median(ratios[nearest]) < _MOST:
            raise InputError(
                f"The errors in {path} are {np.median(ratios[0]):.3g} times those in the "
                "measurement; put both in one unit, or remove the measurement's."
            )
        return (matrix, inverse)[nearest]
    if is_correlation:
        raise InputError(
            f"{path} seems to be a correlation matrix; add a column std to the measurement."
        )
    if _INVERSE.search(description) or _suits_better(inverse, matrix, values):
        raise InputError(
            f"{path} may be an inverse covariance, or of relative errors; add a column std to the "
            "measurement, which tells."
        )
    return matrix


def _suits_better(inverse: Array, matrix: Array, values: Array) -> bool:
    """Whether its relative errors are more like a measurement's: of a usual size, and even."""
    if not values.any():
        return False
    own, other = (
        np.log10(np.sqrt(m.diagonal())[values != 0] / np.abs(values[values != 0]))
        for m in (matrix, inverse)
    )
    unusual = not -4.5 < np.median(own) < 2 or own.std() > 3 * other.std() + 0.1
    return bool(unusual and -4.5 < np.median(other) < 0.5)


def _read_matrix(path: Path, size: int) -> tuple[Array, str]:
    """A symmetric, positive definite one, and what the file's name and titles call it."""
    table = read_table(path)
    # A spreadsheet or pandas may have labelled its rows and columns.
    if (len(table), table.width) == (size + 1, size):
        table = table.without_first_row(())
    labelled = table.width == size + 1 and (bool(table.names) or table.columns[0].dtype == object)
    matrix = table.numbers(range(labelled, table.width))
    # Supernova samples come as one column, after their size.
    if matrix.shape in ((size**2, 1), (size**2 + 1, 1)):
        matrix = matrix[-(size**2) :].reshape(size, size)
    if matrix.shape != (size, size):
        raise InputError(
            f"{path} is {len(table)} by {table.width}, and the measurement has {size} values; "
            "give the whole matrix, in the order of the measurement's rows."
        )
    scale = np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
    if (np.abs(matrix - matrix.T) > 1e-4 * scale).any():
        raise InputError(f"{path} is not symmetric, so it is no covariance; give the whole matrix.")
    if not (matrix.diagonal() > 0).all() or np.linalg.eigvalsh(matrix / scale)[0] <= 1e-12:
        raise InputError(f"{path} is not positive definite; check it, or save it with more digits.")
    return (matrix + matrix.T) / 2, f"{path.name} {table.wording}"
