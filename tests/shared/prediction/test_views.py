"""An emulator's covariance, h units, extension and notebook summary."""

import pickle
import runpy
from pathlib import Path

import camb
import numpy as np
import pyccl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emuherd
from tests.reference import MASSIVE, PLANCK, Universe

LINEAR = emuherd.load("mira-titan-linear")
K = np.geomspace(0.01, 1, 9)


@given(st.integers(0, 1000), st.sampled_from([0.5, [0, 1.3]]))
def test_a_covariance_has_std_on_its_diagonal_and_no_negative_variance(seed, z):
    pk, [point] = LINEAR["linear_pk"], LINEAR.space.sample(1, seed)
    covariance, std = pk.covariance(point, k=K, z=z), pk.std(point, k=K, z=z).ravel()
    np.testing.assert_allclose(covariance.diagonal(), std**2)
    assert np.linalg.eigvalsh(covariance / np.outer(std, std))[0] > -1e-12


@pytest.mark.parametrize(
    ("name", "observable", "point", "axes"),
    [
        ("mira-titan-linear", "linear_pk", MASSIVE, {"k": [3, 3.01], "z": 0}),
        ("pico", "bb", PLANCK | {"omk": 0, "r": 0.1, "w": -1}, {"ell": [500, 501]}),
    ],
)
def test_neighbours_err_together(name, observable, point, axes):
    covariance = emuherd.load(name)[observable].covariance(point, **axes)
    assert covariance[0, 1] > 0.95 * np.sqrt(covariance[0, 0] * covariance[1, 1])


def test_h_units_are_cambs():
    universe, h = Universe(MASSIVE, [0]), MASSIVE["h"]
    emulator = pickle.loads(pickle.dumps(dict(LINEAR.in_h_units())))
    k, _, power = universe.results.get_matter_power_spectrum(0.01, 1, 9)
    pk = emulator["linear_pk"]
    np.testing.assert_allclose(pk(MASSIVE, k=k, z=0), universe.scale * power[0], rtol=3e-3)
    counts = emulator["mass_function"](MASSIVE, mass=1e14, z=0)
    assert counts == pytest.approx(
        universe.mass_function(np.array([1e14 / h]))[0, 0] / h**3, rel=0.01
    )
    assert emulator["rdrag"](MASSIVE) == pytest.approx(h * LINEAR["rdrag"](MASSIVE))
    assert (pk.unit, emulator["hubble"].unit) == ("(Mpc/h)^3", "km/s/Mpc")
    np.testing.assert_allclose(
        pk.std(MASSIVE, k=k, z=0), h**3 * LINEAR["linear_pk"].std(MASSIVE, k=k * h, z=0)
    )
    up, down = (pk(MASSIVE | {"h": h + step}, k=k, z=0) for step in (1e-4, -1e-4))
    np.testing.assert_allclose(pk.jacobian(MASSIVE, k=k, z=0)["h"], (up - down) / 2e-4, rtol=0.01)
    with pytest.raises(emuherd.AxisError, match="give values of k"):
        pk(MASSIVE, z=0)


@pytest.mark.parametrize(
    ("k", "pk"), [("Mpc^-1", "Mpc³"), ("1 / Mpc", "Mpc**3"), ("", "Mpc^3"), ("1/Mpc", "pc^3")]
)
def test_a_value_and_its_axis_are_both_converted_or_neither(k, pk):
    h, units = np.linspace(0.5, 0.9, 6), {"k": k, "pk": pk}
    fitted = emuherd.fit(
        {"h": h}, {"pk": np.tile(K, (6, 1))}, {"k": K}, units=units, model="polynomial"
    )
    if k and pk[0] == "M":
        assert fitted.in_h_units()["pk"]({"h": 0.6}, k=0.5) == pytest.approx(0.5 * 0.6**4)
    else:
        with pytest.raises(emuherd.EmuherdError, match="no known form"):
            fitted.in_h_units()


def test_h_may_be_a_prediction_itself():
    planck = emuherd.load("planck")
    expected = planck["rdrag"](PLANCK) * planck["H0"](PLANCK) / 100
    assert planck.in_h_units()["rdrag"](PLANCK) == pytest.approx(expected)


def test_an_extension_follows_camb_and_claims_no_error_bar(tmp_path):
    wide, z = LINEAR.extended(), [0, 4, 9]
    universe, pk = Universe(MASSIVE, z, kmax=40), wide["linear_pk"]
    k = np.array([0.01, 0.3, 10, 30])
    np.testing.assert_allclose(pk(MASSIVE, k=k, z=z), universe.power(k), rtol=0.02)
    np.testing.assert_allclose(
        wide["hubble"](MASSIVE, z=z), universe.results.hubble_parameter(z), rtol=1e-4
    )
    inside = {"k": np.geomspace(0.001, 10, 50), "z": [0, 2]}
    np.testing.assert_allclose(
        pk(MASSIVE, **inside), LINEAR["linear_pk"](MASSIVE, **inside), rtol=3e-4
    )
    with pytest.raises(emuherd.AxisError, match="no error bar"):
        pk.std(MASSIVE, k=30, z=0)
    with pytest.raises(emuherd.AxisError, match="outside its range"):
        LINEAR["linear_pk"](MASSIVE, k=30, z=0)
    with pytest.raises(emuherd.EmuherdError, match="Save the emulator itself"):
        wide.save(tmp_path / "wide.h5")
    both = wide.in_h_units()["linear_pk"](MASSIVE, k=30 / MASSIVE["h"], z=4)
    assert both == pytest.approx(pk(MASSIVE, k=30, z=4) * MASSIVE["h"] ** 3)


def test_the_ccl_example_gives_the_shear_that_ccl_gets_from_camb(monkeypatch):
    # CCL lowers this for the whole process, so it is put back afterwards.
    monkeypatch.setattr(camb.config, "AccuracyTarget", camb.config.AccuracyTarget)
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "ccl_shear.py"))
    cosmo, ell = MASSIVE | {"omega_nu": 0.002}, np.geomspace(20, 3000, 6)
    ours = example["calculator"](cosmo)
    names = ("Omega_c", "Omega_b", "h", "n_s", "sigma8", "w0", "wa", "m_nu")
    extra = {"camb": {"dark_energy_model": "ppf", "halofit_version": "mead2020"}}
    theirs = pyccl.Cosmology(
        **{name: ours[name] for name in names}, matter_power_spectrum="camb", extra_parameters=extra
    )
    linear = (example["shear"](each, ell, each.get_linear_power()) for each in (ours, theirs))
    np.testing.assert_allclose(*linear, rtol=0.005)
    np.testing.assert_allclose(*(example["shear"](each, ell) for each in (ours, theirs)), rtol=0.06)


def test_a_notebook_shows_ranges_units_and_errors_and_text_stays_text():
    emulator = emuherd.Emulator(
        LINEAR.space, LINEAR.values(), {**LINEAR.provenance, "title": "<b>"}
    )
    page = emulator._repr_html_()
    for part in (
        "&lt;b&gt;",
        "0.12 to 0.155",
        "k [1/Mpc] 0.001 to 10",
        "463 training",
        "(hold-out)",
    ):
        assert part in page
    assert "Mpc^3" in LINEAR["linear_pk"]._repr_html_()
