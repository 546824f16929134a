"""Read a measurement's covariance, from a matrix that may be a correlation matrix or an inverse."""

import re
from pathlib import Path

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd_coordinator.tables import read_table

_MIN_RATIO, _MAX_RATIO = 0.7, 3  # Of a covariance's errors to those in the measurement's column.


def read_covariance(path: Path, values: Array, std: Array | None) -> Array:
    """The covariance of these values, from the matrix in a file.

    A diagonal of ones, or of 100 in percent, shows a correlation matrix. `std`, the measurement's
    own column of errors, scales such a matrix, and tells a covariance from its inverse. Without
    that column, a matrix is refused if its name, its titles or its size suggest an inverse.
    """
    matrix, words = _read_matrix(path, len(values))
    sizes = np.sqrt(matrix.diagonal())
    correlation = matrix / np.outer(sizes, sizes)
    inverse = np.linalg.inv(correlation) / np.outer(sizes, sizes)
    is_correlation = any(np.allclose(matrix.diagonal(), one, rtol=1e-4) for one in (1, 100))
    if std is not None:
        if is_correlation:
            return correlation * np.outer(std, std)
        ratios = [np.sqrt(m.diagonal()) / std for m in (matrix, inverse)]
        nearest = int(np.argmin([np.abs(np.log(ratio)).mean() for ratio in ratios]))
        if not _MIN_RATIO < np.median(ratios[nearest]) < _MAX_RATIO:
            raise InputError(
                f"The errors in {path} are {np.median(ratios[0]):.3g} times those in the "
                "measurement; put both in one unit, or remove the measurement's."
            )
        return (matrix, inverse)[nearest]
    if is_correlation:
        raise InputError(
            f"{path} seems to be a correlation matrix; add a column std to the measurement."
        )
    if re.search(r"(?i)inv|icov|prec|fisher", words) or _looks_inverse(matrix, inverse, values):
        raise InputError(
            f"{path} may be an inverse covariance, or of relative errors; add a column std to the "
            "measurement, which tells."
        )
    return matrix


def _looks_inverse(matrix: Array, inverse: Array, values: Array) -> bool:
    """Whether only the inverse gives relative errors like a measurement's.

    Those are typically from 3e-5 to 3, and much alike from value to value. The matrix is suspect if
    its own are outside 3e-5 to 100, or scatter three times as widely as the inverse's.
    """
    if not values.any():
        return False
    log_errors, log_errors_of_inverse = (
        np.log10(np.sqrt(m.diagonal())[values != 0] / np.abs(values[values != 0]))
        for m in (matrix, inverse)
    )
    scattered = log_errors.std() > 3 * log_errors_of_inverse.std() + 0.1
    suspect = scattered or not -4.5 < np.median(log_errors) < 2
    return bool(suspect and -4.5 < np.median(log_errors_of_inverse) < 0.5)


def _read_matrix(path: Path, size: int) -> tuple[Array, str]:
    """A symmetric, positive definite matrix, and the words of the file's name and titles.

    A spreadsheet or pandas may have labelled its rows and columns. It may also be one long column,
    with or without its size first, as supernova samples give it.
    """
    table = read_table(path)
    if (len(table), table.width) == (size + 1, size):
        table = table.without_first_row(())
    labelled = table.width == size + 1 and (bool(table.names) or table.columns[0].dtype == object)
    matrix = table.numbers(range(1 if labelled else 0, table.width))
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
