"""Measurements that are averages over bins or windows, and the fits that tell if they are."""

import numpy as np
import pytest

import emuherd
from emuherd.errors import InputError
from emuherd.numerics.points import as_batch
from emuherd_coordinator.inference.calibration import Priors, calibrate
from emuherd_coordinator.inference.projection import Projection
from emuherd_coordinator.tables.measurements.binning import Binning
from emuherd_coordinator.tables.measurements.measurement import read_measurement
from tests.reference import MASSIVE

MATTER, CMB = emuherd.load("mira-titan-linear"), emuherd.load("planck")
PK, TT = MATTER["linear_pk"], CMB["tt"]
TRUTH = {
    "ombh2": 0.0221,
    "omch2": 0.121,
    "theta_MC_100": 1.0408,
    "tau": 0.06,
    "logA": 3.05,
    "ns": 0.96,
}
K, POWER, STD = np.array([0.05, 0.1]), np.array([9000.0, 4000]), np.array([80.0, 50])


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


ELL = np.arange(40, 1640)
FIRST, LAST = ELL[::40], ELL[39::40]
TOP_HATS = np.kron(np.eye(40), np.full(40, 1 / 40))
BANDS = TOP_HATS @ TT(TRUTH, ell=ELL)


@pytest.mark.parametrize(
    ("header", "places", "binning"),
    [
        ("lmin lmax", [FIRST, LAST], {}),
        ("bin_low bin_high", [FIRST - 0.5, LAST + 0.5], {}),
        ("ell_lo ell_hi ell_eff", [FIRST, LAST + 1, FIRST + 19.5], {}),
        ("ell", [FIRST + 19.5], {"width": 40}),
        ("ell", [FIRST + 19.5], {"windows": "windows"}),
        ("", [], {"windows": "windows"}),
    ],
)
def test_bins_and_windows_average_the_prediction(tmp_path, header, places, binning):
    if "windows" in binning:
        np.savetxt(tmp_path / "windows", np.column_stack([ELL, TOP_HATS.T]), "%g")
        binning = {"windows": tmp_path / "windows"}
    found = read(tmp_path, f"{header} Dl std", *places, BANDS, BANDS / 100, predictor=TT, **binning)
    np.testing.assert_allclose(Projection(TT, found).values(as_batch([TRUTH])), [BANDS], rtol=1e-10)


def test_the_emulators_error_goes_through_the_same_windows(tmp_path):
    found = read(tmp_path, "lmin lmax Dl std", FIRST, LAST, BANDS, BANDS / 100, predictor=TT)
    exact = TOP_HATS @ TT.covariance(TRUTH, ell=ELL) @ TOP_HATS.T
    sizes = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
    projected = Projection(TT, found).covariance(as_batch([TRUTH] * 5))  # In two batches.
    assert np.abs((projected - exact) / sizes).max() < 0.03


@pytest.mark.parametrize("power", [2, 0, -1])
def test_a_bin_in_k_is_an_integral_with_its_weight(tmp_path, power):
    found = read(tmp_path, "kmin kmax P std", K, 2 * K, POWER, STD, power=power)
    fine = np.outer(K, 1 + (np.arange(2000) + 0.5) / 2000)
    exact = [np.average(PK(MASSIVE, k=k, z=0.5), weights=k**power) for k in fine]
    np.testing.assert_allclose(
        Projection(PK, found).values(as_batch([MASSIVE])), [exact], rtol=1e-4
    )


@pytest.mark.parametrize(
    ("header", "places", "windows", "message"),
    [
        ("lmin lmax", [FIRST, LAST + 1], None, "where others end"),
        ("lmin lmax", [FIRST, LAST + 10**5], None, "line 2: its bin must rise, inside"),
        ("lmin ell", [FIRST, LAST], None, "needs both"),
        ("ell", [FIRST], [ELL, 40 * TOP_HATS.T], "sums to 40"),
        ("ell", [FIRST[::-1]], [ELL, TOP_HATS.T], "one order"),
        ("", [], [ELL + 10**5, TOP_HATS.T], "Window 1 .* reaches beyond"),
        ("", [], [TOP_HATS], "first column of rising ell"),
    ],
)
def test_what_is_wrong_with_bins_is_named(tmp_path, header, places, windows, message):
    if windows:
        np.savetxt(path := tmp_path / "windows", np.column_stack(windows), "%g")
    with pytest.raises(InputError, match=message):
        read(
            tmp_path,
            f"{header} Dl std",
            *places,
            BANDS,
            BANDS,
            predictor=TT,
            windows=windows and path,
        )


@pytest.mark.parametrize("centre", [19.5, 20])
def test_averages_given_as_values_at_points_are_asked_about(tmp_path, centre):
    found = read(tmp_path, "ell tt std", FIRST + centre, BANDS, BANDS / 200, predictor=TT)
    with pytest.raises(InputError, match="give --bin-width 40, columns ell_min and ell_max"):
        calibrate(TT, found, Priors({"tau": 0.06}), seed=1)


def test_c_ell_given_for_d_ell_is_named_as_the_likely_cause(tmp_path):
    ell = FIRST + 19.5
    bare = 2 * np.pi * BANDS / ell / (ell + 1)
    found = read(tmp_path, "", ell, bare, bare / 100, predictor=TT)
    fixed = {name: value for name, value in TRUTH.items() if name != "logA"}
    with pytest.raises(InputError, match=r"No model fits.* D_ell and not C_ell"):
        calibrate(TT, found, Priors(fixed), seed=1)


def test_the_weight_of_wide_bins_in_k_is_asked_about(tmp_path):
    low = np.arange(0.01, 0.2, 0.02)
    flat = [PK(MASSIVE, k=np.linspace(each, each + 0.02, 200), z=0.5).mean() for each in low]
    found = read(tmp_path, "k_lo k_hi P std", low, low + 0.02, flat, np.divide(flat, 200))
    fixed = {name: value for name, value in MASSIVE.items() if name not in ("sigma8", "ns")}
    with pytest.raises(InputError, match="give --bin-weight"):
        calibrate(PK, found, Priors(fixed), seed=1)


@pytest.mark.parametrize("averaged", [True, False])
def test_bandpowers_and_values_at_points_give_back_their_parameters(programs, tmp_path, averaged):
    ell, values = (FIRST + 19.5, BANDS) if averaged else (FIRST, TT(TRUTH, ell=FIRST))
    np.savetxt(tmp_path / "bands.txt", np.c_[ell, values, values / 200], header="ell tt std")
    free = ("ombh2", "logA")
    options = [f"{name}={value}" for name, value in TRUTH.items() if name not in free]
    options += ["--bin-width", "40"] * averaged
    done = programs.emuherd("calibrate", "planck", "tt", "bands.txt", *options, cwd=tmp_path)
    rows = {cells[0]: cells for cells in map(str.split, done.stdout.splitlines()) if cells}
    for name in free:
        assert abs(float(rows[name][1]) - TRUTH[name]) < 0.25 * float(rows[name][2])
