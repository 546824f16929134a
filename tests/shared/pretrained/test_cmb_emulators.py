import copy

import numpy as np
import pytest

import emuherd
from emuherd.prediction.loading import READY_MADE
from tests.reference import (
    ELL,
    PICO_BOX,
    PLANCK,
    cmb_results,
    cmb_spectra,
    cosmic_std,
    cosmic_variance_chi2,
)

NEAR_PEAK = PLANCK | {"omk": -0.01, "r": 0.05, "w": -0.95}
FAR = PLANCK | {"omch2": 0.15, "theta_MC_100": 1.06, "tau": 0.17, "omk": 0.01, "r": 0.8, "w": -0.8}
EMULATORS = {name: emuherd.load(name) for name in ("planck", "pico")}
CASES = [("planck", PLANCK), ("pico", NEAR_PEAK), ("pico", FAR)]


def test_an_ideal_survey_cannot_tell_planck_from_boosted_camb():
    """Default CAMB would fail this: its own chi^2 against boosted CAMB is about 0.06."""
    emulator = EMULATORS["planck"]
    truth = cmb_results(PLANCK, emulator.provenance["camb_settings"])
    spectra = cmb_spectra(truth)
    emulated = {name: emulator[name](PLANCK) for name in spectra}
    assert cosmic_variance_chi2(emulated, spectra) < 0.01
    for name in spectra:
        errors = np.abs(emulated[name] - spectra[name])
        assert (errors / cosmic_std(spectra, name)).mean() < 0.001, name
        assert (errors < 2 * emulator[name].std(PLANCK)).mean() > 0.9, name
    assert emulator["H0"](PLANCK) == pytest.approx(truth.Params.H0, rel=1e-4)
    assert emulator["rdrag"](PLANCK) == pytest.approx(truth.get_derived_params()["rdrag"], rel=1e-5)


@pytest.mark.parametrize(("point", "mean", "chi2"), [(NEAR_PEAK, 0.01, 0.05), (FAR, 0.03, 10)])
def test_pico_is_camb_with_its_own_settings(point, mean, chi2):
    emulator = EMULATORS["pico"]
    truth = cmb_results(point, emulator.provenance["camb_settings"])
    spectra = cmb_spectra(truth)
    emulated = {name: emulator[name](point) for name in spectra}
    assert cosmic_variance_chi2(emulated, spectra, ELL >= 30) < chi2
    for name in spectra:
        errors = np.abs(emulated[name] - spectra[name])
        assert (errors / cosmic_std(spectra, name))[28:].mean() < mean, name
        assert (errors < 3 * emulator[name].std(point)).mean() > 0.8, name
    z = np.array([0.05, 0.51, 2.33])
    for name, expected in (
        ("hubble", truth.hubble_parameter),
        ("angular_diameter_distance", truth.angular_diameter_distance),
    ):
        np.testing.assert_allclose(emulator[name](point, z=z), expected(z), rtol=1e-4)
    assert emulator["sigma8"](point) == pytest.approx(truth.get_sigma8_0(), rel=1e-3)


@pytest.mark.parametrize("centre", [NEAR_PEAK, FAR])
def test_the_std_of_pico_holds_over_a_range_of_curvatures(centre):
    """CAMB's spectra jump a little as that changes, and above all where it is exactly 0."""
    emulator = EMULATORS["pico"]
    for step in (-0.02, -0.01, 0.01, 0.02):
        point = centre | {"omk": centre["omk"] + step}
        spectra = cmb_spectra(cmb_results(point, emulator.provenance["camb_settings"]))
        for name, truth in spectra.items():
            errors = np.abs(emulator[name](point) - truth)
            assert (errors < 3 * emulator[name].std(point)).mean() > 0.8, (name, step)


@pytest.mark.parametrize("omk", [-0.002, 0.0, 0.002])
def test_the_std_of_pico_holds_in_flat_lcdm_and_beside_it(omk):
    emulator, point = EMULATORS["pico"], NEAR_PEAK | {"omk": omk, "w": -1.0}
    spectra = cmb_spectra(cmb_results(point, emulator.provenance["camb_settings"]))
    for name, truth in spectra.items():
        errors = np.abs(emulator[name](point) - truth)
        assert (errors < 2 * emulator[name].std(point)).mean() > 0.9, name


def test_pico_says_that_its_std_leaves_out_cambs_larger_error():
    assert any("own error is larger than std" in limit for limit in EMULATORS["pico"].limits)


@pytest.mark.parametrize("spectrum", ["tt", "te", "ee", "bb"])
@pytest.mark.parametrize(
    ("name", "points", "mean", "p99"),
    [
        ("planck", "near_peak", 0.05, 0.25),
        ("planck", "holdout", 0.06, 0.4),
        ("planck", "corrected", 0.07, 0.5),
        ("pico", "near_peak", 0.1, 1),
        ("pico", "holdout", 0.5, 3),
    ],
)
def test_the_recorded_errors_are_within_the_stated_accuracy(name, points, spectrum, mean, p99):
    """In percent of the cosmic standard deviation, as docs/validation/cmb.md gives them."""
    errors = EMULATORS[name].provenance["validation"][spectrum][points]
    assert errors["models"] >= 20
    assert 0 < errors["mean"] < mean
    assert errors["p99"] < p99


def test_they_have_the_stated_parameters_and_are_small():
    planck, pico = EMULATORS.values()
    assert list(planck.space.varied) == list(PLANCK)
    assert {name: bounds.range for name, bounds in pico.space.varied.items()} == PICO_BOX
    assert planck.provenance["camb_settings"]["AccuracyBoost"] == 2
    assert planck["tt"].axes["ell"].tolist() == ELL.tolist()
    for path in READY_MADE.glob("*.h5"):  # `beyond-lcdm` has three times the multipoles.
        assert path.stat().st_size < (6.5e6 if "beyond-lcdm" in path.name else 6e6), path.name


@pytest.mark.parametrize(("name", "point"), CASES)
@pytest.mark.parametrize("observable", ["te", "ee", "H0"])
def test_the_jacobian_is_the_slope(name, point, observable):
    predictor = EMULATORS[name][observable]
    for parameter, slope in predictor.jacobian(point).items():
        step = 1e-5 * np.ptp(predictor.space.varied[parameter].range)
        up, down = (predictor(point | {parameter: point[parameter] + s}) for s in (step, -step))
        np.testing.assert_allclose(
            slope * 2 * step, up - down, rtol=1e-3, atol=1e-9 * np.abs(up).max()
        )


@pytest.mark.parametrize(("name", "point"), CASES)
def test_every_way_of_asking_for_multipoles_agrees(name, point):
    te = EMULATORS[name]["te"]
    whole = te(point)
    for ell in (ELL[10:50], ELL[10:50] + 0.0, ELL[::7], np.array([3000, 2]), [5, 6, 9], 220):
        np.testing.assert_allclose(
            te(point, ell=ell), whole[np.array(ell, dtype=int) - 2], rtol=1e-9
        )
    changed = ELL[10:50].copy()
    te(point, ell=changed)
    changed[5] = 900
    assert te(point, ell=changed)[5] == pytest.approx(whole[898])
    with pytest.raises(emuherd.AxisError, match="ell = 3001"):
        te(point, ell=np.arange(2, 3002))


def test_bb_is_linear_in_r_from_zero():
    none, some, twice = (EMULATORS["pico"]["bb"](FAR | {"r": r}, ell=80) for r in (0, 0.5, 1))
    assert twice - some == pytest.approx(some - none, rel=0.01)
    assert some > 10 * none > 0


def test_a_power_is_positive_all_over_the_box():
    """Even BB at low ell, where the tensors' fit is at its roughest."""
    pico = EMULATORS["pico"]
    for point in pico.space.sample(300, seed=1):
        assert (pico["bb"](point) > 0).all()
    assert np.isfinite(pico["bb"].std(point)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"omk": 0.2}, "H0_at_most_100"),
        ({"omk": -0.3, "omch2": 0.2}, "H0_at_least_30"),
        ({"tau": -0.01}, "tau"),
    ],
)
def test_pico_refuses_where_camb_has_no_model(change, message):
    with pytest.raises(emuherd.ParameterError, match=message):
        EMULATORS["pico"]["tt"](NEAR_PEAK | change)


def test_a_sum_of_parts_is_saved_and_copied_whole(tmp_path):
    EMULATORS["pico"].save(tmp_path / "emulator.h5")
    for again in (emuherd.load(tmp_path), copy.deepcopy(EMULATORS["pico"])):
        for name, predictor in EMULATORS["pico"].items():
            assert np.array_equal(again[name](NEAR_PEAK), predictor(NEAR_PEAK))
        assert np.array_equal(again["ee"].std(NEAR_PEAK), EMULATORS["pico"]["ee"].std(NEAR_PEAK))
