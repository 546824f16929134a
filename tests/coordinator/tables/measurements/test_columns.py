"""What a measurement's headings and comments mean to `calibrate`."""

import numpy as np
import pytest

import emuherd
from emuherd.errors import InputError
from emuherd_coordinator.tables.measurements.binning import Binning
from emuherd_coordinator.tables.measurements.measurement import read_measurement
from tests.reference import MASSIVE

MATTER, CMB = emuherd.load("mira-titan-linear"), emuherd.load("planck")
PK, TT = MATTER["linear_pk"], CMB["tt"]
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


@pytest.mark.parametrize(
    ("header", "errors"),
    [
        *(
            (f"k P {name}", [STD])
            for name in ("dP", "P_err", "Std.Dev", "1sigma", "e_P", "\u03c3(k)")
        ),
        *(
            (f"k Pk {name}", [STD**2])
            for name in ("sigma^2", "VAR", "var(Pk)", "sigma_P**2", "\u03c3²")
        ),
        *(
            (f"k P {name}", [STD**-2])
            for name in ("ivar", "inverse_variance", "1/sigma^2", "sigma^-2")
        ),
        ("k P err_lo err_hi", [-STD, STD]),
        ("column 1: k\ncolumn 2: P\ncolumn 3: variance", [STD**2]),
        ("My mock data\nCol. 1 = k in 1/Mpc\nCol. 2 = P(k)\nCol. 3 = 1-sigma error on P", [STD]),
        ("columns: k, P(k), variance\nsurvey X", [STD**2]),
        ("1: wavenumber k\n2: power spectrum\n3: standard deviation", [STD]),
        ("k P err shotnoise", [STD, STD / 2]),
        ("var is the variance\nk P var", [STD**2]),
        ("ivar is the weight, an inverse variance\nk P ivar", [STD**-2]),
        ("k P -dP +dP BestFit", [STD, STD, 1.1 * POWER]),
        ("H0 = 68 km/s/Mpc, omega_m h^2 = 0.14\nk [Mpc^-1] P(k) (Mpc^3) error [Mpc³]", [STD]),
    ],
)
def test_errors_are_read_as_their_header_says(tmp_path, header, errors):
    found = read(tmp_path, header, K, POWER, *errors)
    np.testing.assert_allclose(found.covariance, np.diag(STD**2))
    assert (found.values.tolist(), found.coordinates["k"].tolist()) == (POWER.tolist(), K.tolist())


@pytest.mark.parametrize(
    ("header", "predictor", "message"),
    [
        *((f"{name} P std", PK, "add --h-units") for name in ("kh", "k/h", "k_hMpc", "k(hMpc^-1)")),
        ("k P [h^-3 Mpc^3] std", PK, "add --h-units"),
        ("k [h/Mpc] P [Mpc^3] std", MATTER.in_h_units()["linear_pk"], "without h"),
        ("log10k P std", PK, "no column k"),
        *((f"k {name} std", PK, "which is not") for name in ("lnP", "log10(P)", "kP", "Delta^2")),
        *((f"ell {name} std", TT, "which is not") for name in ("Cl", "C_ell^TT", "DlEE", "D_TE")),
        ("ell Dl [mK^2] std", TT, "unit is uK"),
        ("k P [10^4 Mpc^3] std", PK, "unit is Mpc"),
        *(
            (f"k P {name}", PK, "unclear what errors")
            for name in ("weight", "2sigma", "sigma2", "sigma/P", "rel_err", "sigma_lnP", "err_lo")
        ),
        ("k P std [Mpc^6]", PK, "one-sigma errors"),
        *(
            (words, PK, "no column k")
            for words in ("x y z", "wavenum power nmodes", "My mock data")
        ),
        ("column 1: k\ncolumn 2: P\ncolumn 3: shot noise", PK, "has no errors"),
        ("column 1: k\ncolumn 2: P\ncolumn 3: error in percent", PK, "one-sigma errors"),
        ("k P sigma_k", PK, "unclear what errors"),
        ("column 3: shot noise", PK, "in its title"),
        ("little h units\nk P std", PK, "add --h-units"),
        ("var is the inverse variance\nk P var", PK, "in its title or a comment"),
        ("The columns hold wavenumbers, powers and their variances", PK, "in its title"),
    ],
)
def test_a_header_that_could_mean_another_thing_is_asked_about(
    tmp_path, header, predictor, message
):
    with pytest.raises(InputError, match=message):
        read(tmp_path, header, K, POWER, STD, predictor=predictor)


@pytest.mark.parametrize(
    "comment",
    [
        "err is the variance",
        "err in percent",
        "all errors in %",
        "errors are 2 sigma",
        "3-sigma bars",
        r"bars: $1.96\sigma$",
        "two standard deviations",
        "95% C.L.",
        "the errors are relative",
        "uncertainties multiplied by 100",
        "err holds sigma^2",
        "the errors' column has weights",
        "log10 of k and P",
    ],
)
@pytest.mark.parametrize("form", ["# {}\nk P err\n{}", "{}\n# k P std\n{}", "k P err\n{1}# {0}"])
def test_a_comment_that_contradicts_the_header_is_asked_about(tmp_path, comment, form):
    (tmp_path / "t").write_text(form.format(comment, "0.1 9000 80\n0.2 4000 50\n0.3 900 9\n"))
    with pytest.raises(InputError, match="in its title or a comment"):
        read_measurement(tmp_path / "t", None, PK.observable, {"z": 0})


@pytest.mark.parametrize(
    "comment",
    [
        "A mock with 1% errors",
        "The errors are 1 sigma (68% C.L.), and include cosmic variance",
        "Errors from the diagonal of the covariance",
        "logA = 3.04, ln(10^10 As) = 3.04, ns = 0.96 sigma8 = 0.8",
        "Log-spaced k, from a lognormal catalog",
        "A mock, evenly spaced in ln k",
        "An inverse-variance weighted mean of both fields",
        "This is not in h units",
    ],
)
@pytest.mark.parametrize("header", ["", "\nk P err"])
def test_other_comments_raise_no_question(tmp_path, comment, header):
    found = read(tmp_path, comment + header, K, POWER, STD)
    np.testing.assert_allclose(found.covariance, np.diag(STD**2))


def test_errors_that_differ_on_the_two_sides_are_asked_about(tmp_path):
    with pytest.raises(InputError, match="line 3: its two errors differ"):
        read(tmp_path, "l Dl -dDl +dDl", [9, 2], POWER, STD, STD * [1, 2], predictor=TT)


def test_in_h_units_kh_is_the_wavenumber(tmp_path):
    found = read(tmp_path, "kh Pk dPk", K, POWER, STD, predictor=MATTER.in_h_units()["linear_pk"])
    assert found.coordinates["k"].tolist() == K.tolist()


def test_a_measurement_of_something_else_gives_no_posterior(programs, tmp_path):
    (tmp_path / "r.txt").write_text("rdrag std\n100 1")
    fixed = [f"{name}={value}" for name, value in MASSIVE.items() if name != "omega_m"]
    done = programs.emuherd(
        "calibrate", "mira-titan-linear", "rdrag", "r.txt", *fixed, cwd=tmp_path, fails=True
    )
    assert "No model fits" in done.stderr
    assert not (tmp_path / "chains").exists()
