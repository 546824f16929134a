import logging
from contextlib import nullcontext

import camb
import numpy as np
import pytest
from cobaya.cosmo_input import create_input
from cobaya.log import LoggedError
from cobaya.model import get_model
from scipy.stats import lognorm

import emuherd
from emuherd.cobaya.edges import EdgeCounter
from emuherd.cobaya.inputs import ParameterMapping
from emuherd.jobs.boltzmann.cmb import CmbJob
from emuherd.parameters import ParameterSpace, Range
from tests.reference import PLANCK

THEORY = "emuherd.cobaya.EmulatorTheory"
PLIK = "planck_2018_highl_plik.TTTEEE_lite_native"
LOW_ELL = "emuherd.cobaya.PlanckLowEll"
VARIED = {"prior": {"min": 0, "max": 5}}


def stock(emulator="planck", likelihood=None, **params):
    """Cobaya's own input for Planck, with only the theory's name and the likelihood changed."""
    info = create_input(preset="planck_2018_camb")
    return {
        "theory": {THEORY: info["theory"]["camb"] | {"emulator": emulator}},
        "likelihood": likelihood or {"one": None},
        "params": {
            name: each for name, each in (info["params"] | params).items() if each != "gone"
        },
    }


@pytest.mark.needs("data")
def test_it_stands_in_for_camb_under_the_stock_parameters(data):
    likelihoods = {
        PLIK: None,
        "bao.desi_dr2": None,
        LOW_ELL: {"path": str(data / "planck-low-ell")},
    }
    info = stock(likelihood=likelihoods) | {"packages_path": str(data / "cobaya")}
    settings = emuherd.load("planck").provenance["camb_settings"]
    usual = {k: v for k, v in settings.items() if k != "mnu" and not k.endswith("Boost")}
    ours, theirs = get_model(info), get_model(info | {"theory": {"camb": {"extra_args": usual}}})
    z = [0.0, 0.3, 2.33]
    for model in (ours, theirs):
        of_z = {name: {"z": z} for name in ("Hubble", "comoving_radial_distance", "fsigma8")}
        model.add_requirements({"Cl": {"pp": 2508, "bb": 2508}, **of_z})
    found, truth = (each.logposterior(PLANCK | {"A_planck": 1}) for each in (ours, theirs))
    # CAMB runs at its default accuracy here, and the emulator stands for twice that.
    np.testing.assert_allclose(found.loglikes, truth.loglikes, atol=0.5)
    derived = ours.parameterization.derived_params()
    for name, value, expected in zip(derived, found.derived, truth.derived, strict=True):
        assert name.startswith("chi2") or value == pytest.approx(expected, rel=5e-4), name
    for options in ({}, {"ell_factor": True, "units": "1"}):
        spectra, expected = (each.provider.get_Cl(**options) for each in (ours, theirs))
        for name in ("ell", "tt", "ee", "bb", "pp"):
            np.testing.assert_allclose(spectra[name], expected[name][:2509], rtol=0.02)
    for getter, options, tolerance in (
        ("get_Hubble", {"units": "1/Mpc"}, 3e-5),
        ("get_comoving_radial_distance", {}, 3e-5),
        ("get_fsigma8", {}, 1e-3),
    ):
        for asked in (z, 0.3):
            value, expected = (
                getattr(m.provider, getter)(asked, **options) for m in (ours, theirs)
            )
            assert value.shape == expected.shape
            np.testing.assert_allclose(value, expected, rtol=tolerance, atol=1e-9)


@pytest.mark.needs("data")
def test_the_direct_fit_is_the_likelihood_through_the_spectra(data):
    info = stock(likelihood={PLIK: None, "emuherd.cobaya.EmulatedLikelihood": None})
    model = get_model(info, packages_path=str(data / "cobaya"))
    plik, direct = model.loglikes(PLANCK | {"tau": 0.0619, "A_planck": 1}, return_derived=False)
    assert direct == pytest.approx(plik - 0.5, abs=0.05)


@pytest.mark.needs("data")
def test_the_low_ell_likelihood_is_log_normal(data, tmp_path):
    folder = data / "planck-low-ell"
    model = get_model(stock(likelihood={LOW_ELL: {"path": str(folder)}}))

    def expected(point):
        total = 0
        for name, file in (("tt", "2bins_TT"), ("ee", "3bins_EE")):
            for first, last, mu, sigma, *shift in np.loadtxt(folder / f"lognormal_fit_{file}.txt"):
                mean = emuherd.load("planck")[name](point, ell=np.arange(first, last + 1)).mean()
                total += lognorm.logpdf(mean, sigma, sum(shift), np.exp(mu))
        return total

    other = PLANCK | {"tau": 0.08}
    change = model.loglike(other, return_derived=False) - model.loglike(
        PLANCK, return_derived=False
    )
    assert change == pytest.approx(expected(other) - expected(PLANCK))
    with pytest.raises(LoggedError, match=r"2bins_TT\.txt is missing"):
        get_model(stock(likelihood={LOW_ELL: {"path": str(tmp_path)}}))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"nnu": VARIED}, "nnu varies, and this emulator can't"),
        ({"mnu": VARIED}, "mnu varies"),
        ({"omegak": VARIED}, "omegak varies"),
        ({"w": {"value": "lambda ns: -ns"}}, "w varies"),
        ({"mnu": 0.12}, "mnu is 0.12 here, and the emulator was trained at 0.06"),
        ({"omk": -0.01}, "omk is -0.01 here"),
        ({"nrun": 0.01}, "nrun is 0.01 here"),
        ({"YHe": 0.25}, "YHe is fixed here.*nucleosynthesis"),
        ({"ns": 1.1}, "ns = 1.1 is outside its range"),
        ({"tau": "gone", "clamp": "gone"}, "No value for tau"),
        ({"H0": VARIED}, "theta_MC_100 is given, and follows from H0 too"),
        ({"zrei": VARIED, "tau": "gone", "clamp": "gone"}, "zrei is varied here.*from tau"),
    ],
)
def test_a_parameter_that_would_be_ignored_is_an_error(params, message):
    with pytest.raises(LoggedError, match=message):
        get_model(stock(**params))


@pytest.mark.parametrize("r", [VARIED, 0.1])
def test_tensors_need_their_tilt_stated_as_camb_would_take_another(r):
    for tilt, message in (({}, "add 'nt: 0.0'"), ({"nt": -0.1}, "nt is -0.1 here")):
        with pytest.raises(LoggedError, match=message):
            get_model(stock("pico", r=r, **tilt))
    point = PLANCK | ({"r": 0.1} if r == VARIED else {})
    assert np.isfinite(get_model(stock("pico", r=r, nt=0)).logpost(point))


def test_a_fixed_value_that_is_left_out_must_be_cambs_default():
    space = emuherd.load("planck").space
    heavy = ParameterSpace(varied=space.varied, fixed=space.fixed | {"mnu": 0.12})
    with pytest.raises(emuherd.ParameterError, match=r"add 'mnu: 0\.12'"):
        ParameterMapping(heavy, {}, list(PLANCK), {}, {})
    assert ParameterMapping(heavy, {}, list(PLANCK), {}, {"mnu": 0.12}).given(PLANCK) == PLANCK


def test_spectra_in_firas_units_leave_out_the_points_own_temperature():
    planck = emuherd.load("planck")
    warm = ParameterSpace(varied=planck.space.varied, fixed=planck.space.fixed | {"TCMB": 2.8})
    model = get_model(
        stock(lambda: emuherd.Emulator(warm, planck.values(), planck.provenance), TCMB=2.8)
    )
    model.add_requirements({"Cl": {"tt": 10}})
    model.logposterior(PLANCK)
    own, firas = (model.provider.get_Cl(True, units)["tt"][9] for units in ("muK2", "FIRASmuK2"))
    assert (own, firas) == pytest.approx(
        planck["tt"](PLANCK, ell=9) * np.array([1, (2.7255 / 2.8) ** 2])
    )


def test_a_parameter_that_the_first_observable_lacks_is_taken_and_bounded():
    planck = emuherd.load("planck")
    varied = {**planck.space.varied, "alpha": Range(range=(0.8, 1.3))}
    wider = ParameterSpace(varied=varied, fixed=planck.space.fixed)
    mixed = emuherd.Emulator(wider, planck.values(), planck.provenance)
    model = get_model(stock(lambda: mixed, alpha={"prior": [0, 2]}))
    model.add_requirements({"Cl": {"tt": 10}})
    assert model.logpost(PLANCK | {"alpha": 1.5}) == -np.inf
    model.logposterior(PLANCK | {"alpha": 1})
    assert model.provider.get_Cl(True, "muK2")["tt"][9] == pytest.approx(
        planck["tt"](PLANCK, ell=9)
    )


def test_the_range_that_camb_searches_for_h0_is_a_prior():
    info = stock("pico", omk={"prior": [-0.3, 0.3]})
    info["theory"][THEORY]["extra_args"] = {"theta_H0_range": [60, 100]}
    model = get_model(info)
    assert np.isfinite(model.logpost(PLANCK | {"omk": -0.01}))
    assert model.logpost(PLANCK | {"omk": -0.05}) == -np.inf


@pytest.mark.parametrize(
    "extra",
    [
        {"nnu": 3.046},
        {"AccuracyBoost": 3},
        {"halofit_version": "mead"},
        {"Do21cm": True},
        {"mnu": 0.2},
        {"tau": 0.1},
        {"lens_potential_accuracy": 0},
        {"DoLensing": False},
        {"k_per_logint": 50},
        {"recfast_approx_model": "planck"},
    ],
)
def test_so_is_a_setting_that_differs_from_training(extra):
    info = stock()
    info["theory"][THEORY]["extra_args"] = extra
    with pytest.raises(LoggedError, match=next(iter(extra))):
        get_model(info)


def test_cambs_harmless_options_and_idle_inputs_may_stay():
    info = stock(HMCode_logT_AGN=[7, 8], nt=[-1, 1], cs2=0.1)
    info["theory"][THEORY] |= {"use_renames": True, "path": "global", "ignore_obsolete": True}
    info["theory"][THEORY]["extra_args"] = {
        "dark_energy_model": "DarkEnergyPPF",
        "nonlinear": True,
        "Accuracy.AccuracyBoost": 1.5,
        "Accuracy.AccuratePolarization": False,
        "recombination_model": "Recfast",
    }
    found = get_model(info).logposterior(PLANCK | {"HMCode_logT_AGN": 7.2, "nt": 0.5}).derived
    assert found == get_model(stock()).logposterior(PLANCK).derived
    for option, value in (("external_primordial_pk", True), ("renames", {"baryons": "ombh2"})):
        info = stock()
        info["theory"][THEORY][option] = value
        with pytest.raises(LoggedError, match=r"primordial|baryons"):
            get_model(info)


def test_all_spectra_are_given_whichever_was_asked_for():
    model = get_model(stock())
    model.add_requirements({"Cl": {"TT": 700}})
    model.logposterior(PLANCK)
    spectra = model.provider.get_Cl(ell_factor=True)
    assert spectra.keys() == {"ell", "tt", "ee", "bb", "te", "et", "pp"}
    assert spectra["ee"][700] == pytest.approx(emuherd.load("planck")["ee"](PLANCK, ell=700))


@pytest.mark.parametrize(
    ("unit", "factor", "message"),
    [("", 1, "--unit tt=uK"), ("uK^2", 1e-4, "not ell .ell . 1. C"), ("uK^2", 1, None)],
)
def test_an_imported_spectrum_must_be_in_known_units(unit, factor, message):
    ell, tilts = np.arange(2, 301), np.linspace(0.94, 0.99, 12)
    spectra = factor * emuherd.load("planck")["tt"](PLANCK | {"ns": tilts}, ell=ell)
    fitted = emuherd.fit({"ns": tilts}, {"tt": spectra}, axes={"ell": ell}, units={"tt": unit})
    model = get_model(
        {
            "likelihood": {"one": None},
            "params": {"ns": [0.95, 0.98]},
            "theory": {THEORY: {"emulator": lambda: fitted}},
        }
    )
    with pytest.raises(LoggedError, match=message) if message else nullcontext():
        model.add_requirements({"Cl": {"tt": 300}})
        model.logposterior([0.96])
        assert 5000 < model.provider.get_Cl(ell_factor=True)["tt"][220] < 6500


@pytest.mark.parametrize(
    ("edge", "beyond"),
    [
        ("w <= 0", {"w": 0.01}),
        ("w + wa <= 0", {"w": -0.5, "wa": 0.51}),
        ("phantom_crossing <= 0", {"w": -1.01, "wa": 0.1}),
        ("phantom_crossing <= 0", {"w": -0.9, "wa": -0.2}),
        ("theta_MC_100 <= theta_at_H0_100", {"H0": None, "cosmomc_theta": 0.0115}),
        ("theta_MC_100 >= theta_at_H0_30", {"H0": None, "cosmomc_theta": 0.0087}),
        ("tau <= 0.99 * tau_at_zrei_50", {"tau": 0.9}),
        ("horizon_angle_at_H0_100 < 3.14", {"omk": -0.4}),
        ("ombh2 <= 0.2", {"ombh2": 0.21}),
    ],
)
def test_an_edge_goes_uncounted_only_if_camb_stops_there_too(edge, beyond):
    assert (
        edge
        in CmbJob(also=["wa"] * ("wa" in beyond), dark_energy_model="fluid").requirements().values()
    )
    try:
        camb.get_background(camb.set_params(**{"H0": 70} | beyond))
        stops = False
    except camb.CAMBError:
        stops = True
    wa = {"wa": beyond.get("wa", 0)}
    space = emuherd.load("planck").space
    space = ParameterSpace(varied=space.varied, fixed=space.fixed | wa)
    assert ParameterMapping(space, {}, list(PLANCK), {}, wa).camb_refuses(edge) == stops


def test_a_need_beyond_the_emulators_reach_is_an_error():
    for need, message in (
        ({"Cl": {"tt": 4000}}, "tt at ell = 4000"),
        ({"Hubble": {"z": [9]}}, "z = 9"),
    ):
        with pytest.raises(LoggedError, match=message):
            get_model(stock()).add_requirements(need)


def test_either_name_serves_and_what_is_left_out_takes_cambs_default():
    plain = dict.fromkeys(PLANCK, VARIED) | {"H0": None}
    info = stock("pico") | {"params": plain}
    found = get_model(info).logposterior(PLANCK).derived[0]
    assert found == emuherd.load("pico")["H0"](PLANCK | {"omk": 0, "r": 0, "w": -1})
    assert get_model(stock("pico")).logposterior(PLANCK, as_dict=True)["derived"][
        "H0"
    ] == pytest.approx(found)


@pytest.mark.parametrize("emulator", ["planck", "pico"])
def test_h0_may_be_sampled_in_place_of_the_angle(emulator):
    by_angle = get_model(stock(emulator))
    by_h0 = get_model(stock(emulator, H0=[20, 100], theta_MC_100=None, cosmomc_theta="gone"))
    for model in (by_angle, by_h0):
        model.add_requirements({"Cl": {"tt": 2500}})
    point = {name: value for name, value in PLANCK.items() if name != "theta_MC_100"}
    point["H0"] = by_angle.logposterior(PLANCK, as_dict=True)["derived"]["H0"]
    angle = by_h0.logposterior(point, as_dict=True)["derived"]["theta_MC_100"]
    assert angle == pytest.approx(PLANCK["theta_MC_100"], rel=1e-8)
    np.testing.assert_allclose(*(m.provider.get_Cl()["tt"] for m in (by_h0, by_angle)), rtol=1e-6)
    for far in by_h0.prior.sample(50, random_state=1):  # Rejected or served, and never an error.
        assert not np.isnan(by_h0.logpost(far))
    assert by_h0.theory[THEORY].edges.rejections.total() > 30


def test_a_point_outside_is_rejected_and_counted(caplog):
    with get_model(stock()) as model:
        assert np.isfinite(model.logpost(PLANCK))
        for step in range(9):
            assert model.logpost(PLANCK | {"tau": 0.2 + 0.01 * step}) == -np.inf
        assert model.theory[THEORY].edges.rejections == {"the highest tau": 9}
    assert "9 of 10 points lay outside" in caplog.text
    assert "rejected beyond the highest tau (9)" in caplog.text
    assert "cuts the posterior" in caplog.text


def test_a_first_point_outside_is_a_warning_that_names_the_yamls_parameter(caplog):
    info = stock(theta_MC_100="gone", cosmomc_theta="gone", H0=[40, 100])
    point = {name: value for name, value in PLANCK.items() if name != "theta_MC_100"}
    assert get_model(info, debug=logging.WARNING).logpost(point | {"H0": 90}) == -np.inf
    assert "theta_MC_100 follows from H0" in caplog.text


@pytest.mark.parametrize(("sigmas", "cut"), [(2, True), (3, True), (7, False)])
def test_an_edge_is_reported_only_if_it_cuts_the_posterior(sigmas, cut):
    """A Metropolis chain on a unit Gaussian, which begins right at the edge."""
    random, edges, x, warnings = np.random.default_rng(0), EdgeCounter(), sigmas - 0.01, []
    for _ in range(20_000):
        step = x + 1.5 * random.normal()
        warnings += edges.count("the highest x" if step > sigmas else None)
        if step <= sigmas and random.exponential() > (step**2 - x**2) / 2:
            x = step
    assert len(warnings) == cut
    assert bool(edges.edge_warnings()) == cut
