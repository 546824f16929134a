"""Telling a covariance from a correlation matrix, an inverse, or one in another unit."""

import numpy as np
import pytest

import emuherd
from emuherd.errors import InputError
from emuherd_coordinator.tables.measurements.binning import Binning
from emuherd_coordinator.tables.measurements.measurement import read_measurement

MATTER, CMB = emuherd.load("mira-titan-linear"), emuherd.load("planck")
PK, TT = MATTER["linear_pk"], CMB["tt"]
K, POWER, STD = np.array([0.05, 0.1]), np.array([9000.0, 4000]), np.array([80.0, 50])
CORRELATION = np.array([[1, 0.3], [0.3, 1]])
COVARIANCE = CORRELATION * np.outer(STD, STD)


def read(tmp_path, header, *columns, predictor=PK, matrix=None, **binning):
    np.savetxt(tmp_path / "data", np.column_stack(columns), header=header, encoding="utf-8")
    if matrix is not None:
        np.savetxt(tmp_path / "matrix", matrix)
    return read_measurement(
        tmp_path / "data",
        None if matrix is None else tmp_path / "matrix",
        predictor.observable,
        {"z": 0.5} if "z" in predictor.axes else {},
        [*MATTER, *CMB],
        Binning(**binning),
    )


@pytest.mark.parametrize("matrix", [CORRELATION, np.linalg.inv(COVARIANCE)])
def test_a_matrix_that_is_no_covariance_is_told_by_the_std_or_asked_about(tmp_path, matrix):
    found = read(tmp_path, "k P std", K, POWER, STD, matrix=matrix)
    np.testing.assert_allclose(found.covariance, COVARIANCE)
    with pytest.raises(InputError, match="add a column std"):
        read(tmp_path, "k P", K, POWER, matrix=matrix)


def test_an_inverse_is_suspected_by_errors_that_fall_as_the_values_rise(tmp_path):
    with pytest.raises(InputError, match="may be an inverse"):
        read(tmp_path, "k P", K, [100, 2], matrix=np.diag([3.0**-2, 0.06**-2]))


def test_a_covariance_in_another_unit_is_refused(tmp_path):
    with pytest.raises(InputError, match="are 10 times those"):
        read(tmp_path, "k P std", K, POWER, STD, matrix=100 * COVARIANCE)
