"""A campaign from a Cobaya YAML computes what Cobaya's own `camb` does, or refuses at once."""

from copy import deepcopy

import numpy as np
import pytest
from cobaya.cosmo_input import create_input
from cobaya.model import get_model
from cobaya.yaml import yaml_dump, yaml_load_file

from emuherd.errors import InputError
from emuherd.jobs import results
from emuherd.jobs.boltzmann.cmb_outputs import CONFORMAL_TIMES
from emuherd.numerics.points import Points
from emuherd_coordinator.inference.cobaya_calls import THEORY
from emuherd_coordinator.inference.replay import Replay
from emuherd_coordinator.starting.start import start_from
from emuherd_coordinator.storage.folder import Folder
from emuherd_worker.jobs.cmb import run

LCDM = {
    "ombh2": 0.0224,
    "omch2": {"prior": [0.05, 0.3], "ref": 0.12},
    "H0": 68,
    "As": 2.1e-9,
    "ns": 0.965,
    "tau": 0.055,
}
QUICK = {"lens_potential_accuracy": 1}
TWO_MASSES = {"num_nu_massless": 1.3, "num_nu_massive": 2, "share_delta_neff": True}
TWO_MASSES |= {"nu_mass_eigenstates": 2, "nu_mass_fractions": [0.2, 0.8], "nu_mass_numbers": [1, 1]}
Z = [0.1, 0.7, 2.33]
SPECTRA = {"Cl": {"tt": 400, "pp": 300}}
DENSITIES, OTHERS = ("delta_tot", "delta_nonu"), ("Weyl", "v_newtonian_cdm")
PAIRS = [[name] * 2 for name in DENSITIES + OTHERS] + [[a, b] for a in DENSITIES for b in OTHERS]


def analysis(requires, extra_args=None, **params):
    params = {name: spec for name, spec in (LCDM | params).items() if spec != "gone"}
    return {
        "theory": {"camb": {"extra_args": extra_args}},
        "likelihood": {"flat": {"external": "lambda _self: 0", "requires": requires}},
        "params": params,
    }


def start(tmp_path, info):
    (tmp_path / "run.yaml").write_text(yaml_dump(info))
    start_from(tmp_path / "campaign", tmp_path / "run.yaml")
    return Folder(tmp_path / "campaign").campaign


def both_models(tmp_path, info):
    """The analysis on its campaign's job, and on CAMB, each evaluated at the parameters' `ref`."""
    campaign = start(tmp_path, info)
    job, replay = campaign.jobs["camb"].job, Replay(campaign)
    replay.provenance = job.spec.provenance(campaign.space.fixed)
    written = yaml_load_file(str(tmp_path / "campaign" / "analysis.yaml"))
    written["theory"][THEORY]["emulator"] = lambda: replay
    ours, theirs = get_model(written), get_model(deepcopy(info), stop_at_error=True)
    sample = theirs.prior.reference()
    point = dict(ours.theory[THEORY].point_at(ours.parameterization.to_input(sample)))
    arrays = run(job.spec, {name: point[name] for name in job.spec.takes}, {})
    replay.arrays = results.decode(results.encode(arrays), job.outputs)
    assert not list(job.spec.impossibilities(replay.arrays, job.outputs, point))
    found, truth = (model.logposterior(sample, as_dict=True)["derived"] for model in (ours, theirs))
    assert found == pytest.approx(truth, rel=1e-4)
    return ours.provider, theirs.provider


def assert_same_spectra(found, truth, lmax=400, rtol=2e-4):
    assert found.keys() >= truth.keys() - ({"bb"} if not truth["bb"].any() else set())
    for name in found.keys() & truth:
        size = np.sqrt(truth["tt"] * truth["ee"]) if name in ("te", "et") else truth[name]
        errors = np.abs(found[name][: lmax + 1] - truth[name][: lmax + 1])
        assert (errors <= rtol * size[: lmax + 1]).all(), name


@pytest.mark.parametrize(
    ("extra_args", "params"),
    [
        (QUICK, {"H0": None, "cosmomc_theta": 0.01041, "sigma8": None, "zre": None}),
        ({"lens_potential_accuracy": 0, "nnu": 3.3}, {"tau": "gone"}),
        (QUICK | {"DoLensing": False}, {"omnuh2": {"prior": [0, 0.01], "ref": 0.002}}),
        (
            QUICK,
            {"As": None, "sigma8": {"prior": [0.5, 1.1], "ref": 0.75}, "tau": "gone", "zrei": 8},
        ),
        (QUICK, {"r": {"prior": [0, 1], "ref": 0.3}}),
        (
            QUICK
            | {
                "lens_output_margin": 600,
                "Accuracy.LensingBoost": 1.5,
                "DoLateRadTruncation": False,
            }
            | {"dark_energy_model": "DarkEnergyPPF", "recfast_approx_model": "planck", "mnu": None},
            {"w": 0.1, "wa": -2.5, "omnuh2_active": 0.001},
        ),
        (QUICK | TWO_MASSES, {"H0": None, "cosmomc_theta": 0.01041, "mnu": 0.3}),
        (QUICK | {"max_l": 900, "num_nu_massless": 2.5, "parameterization": 2}, {}),
    ],
    ids=[
        "angle",
        "linear lensing",
        "unlensed",
        "sigma8",
        "tensors",
        "accuracy",
        "masses",
        "fields",
    ],
)
def test_the_job_gives_the_spectra_of_cobayas_camb(tmp_path, extra_args, params):
    wanted = {"Cl": {"tt": 400}} if "DoLensing" in extra_args else SPECTRA
    unlensed = {"unlensed_Cl": {"ee": 400}, "lensed_scal_Cl": {"tt": 400}}
    more = unlensed if "r" in params else {}
    ours, theirs = both_models(tmp_path, analysis(wanted | more, extra_args, **params))
    assert_same_spectra(ours.get_Cl(), theirs.get_Cl(), rtol=3e-4)
    for name in more:  # These are stored on thinned multipoles.
        found, truth = (getattr(p, f"get_{name}")(True, "1") for p in (ours, theirs))
        assert_same_spectra(found, truth, rtol=2e-3)


def test_and_its_matter_spectra(tmp_path):
    power = {"z": [0, *Z], "k_max": 3, "vars_pairs": PAIRS, "nonlinear": [False, True]}
    requires = {
        "Pk_grid": power,
        "Pk_interpolator": dict(power),
        "sigma8_z": {"z": Z},
        "fsigma8": {"z": Z},
    }
    requires["sigma_R"] = {"z": Z, "R": [5, 20, 100], "vars_pairs": PAIRS[:2]}
    feedback = {"halofit_version": "mead2020_feedback", "num_massive_neutrinos": 3}
    free = {"HMCode_logT_AGN": 7.5, "mnu": 0.2, "tau": {"prior": [0, 0.2], "ref": 0.1}}
    ours, theirs = both_models(tmp_path, analysis(requires, feedback, **free))
    assert "tau" not in Folder(tmp_path / "campaign").campaign.space.varied
    for pair in PAIRS:
        for nonlinear in (False, True):
            k, z, truth = theirs.get_Pk_grid(pair, nonlinear)
            inside = (k > 1e-4) & (k < 3)
            found = ours.get_Pk_interpolator(pair, nonlinear).P(z, k[inside])
            np.testing.assert_allclose(found, truth[:, inside], rtol=2e-3)
    for pair in PAIRS[:2]:
        for found, truth in zip(ours.get_sigma_R(pair), theirs.get_sigma_R(pair), strict=True):
            np.testing.assert_allclose(found, truth, rtol=5e-4)
    np.testing.assert_allclose(ours.get_sigma8_z(Z), theirs.get_sigma8_z(Z), rtol=3e-4)
    np.testing.assert_allclose(ours.get_fsigma8(Z), theirs.get_fsigma8(Z), rtol=3e-4)


@pytest.mark.parametrize("omk", [-0.1, 0.1])
def test_and_its_background_out_to_last_scattering(tmp_path, omk):
    z, pairs = [0.01, *Z, 1090], [[0.3, 1.2], [0.5, 2.0], [1.0, 1.0]]
    names = (
        "Hubble",
        "angular_diameter_distance",
        "comoving_radial_distance",
        "Omega_b",
        "Omega_cdm",
    )
    requires = {name: {"z": z} for name in names} | {
        "angular_diameter_distance_2": {"z_pairs": pairs}
    }
    derived = (
        "kd",
        "thetad",
        "thetaeq",
        "thetarseq",
        "omegab",
        "omegac",
        "omeganu",
        "N_eff",
        "omegal",
    )
    info = analysis(requires, omk=omk, As=[1e-9, 3e-9], **dict.fromkeys(derived))
    ours, theirs = both_models(tmp_path, info)
    for name, at in (*((name, z) for name in names), ("angular_diameter_distance_2", pairs)):
        found, truth = (getattr(provider, f"get_{name}")(at) for provider in (ours, theirs))
        np.testing.assert_allclose(found, truth, rtol=2e-5, atol=1e-6, err_msg=name)
    campaign = Folder(tmp_path / "campaign").campaign
    assert list(campaign.space.varied) == ["omch2"]
    assert not campaign.jobs["camb"].job.spec.growth


def test_and_its_growth_out_to_last_scattering_as_ccl_asks(tmp_path):
    z = np.geomspace(1, 1101, 40) - 1
    power = {"z": z.tolist(), "k_max": 2, "nonlinear": [False, True]}
    requires = {"Pk_grid": power, "fsigma8": {"z": z.tolist()}, "sigma8_z": {"z": z.tolist()}}
    ours, theirs = both_models(tmp_path, analysis(requires | {"Pk_interpolator": dict(power)}))
    for nonlinear in (False, True):
        k, _, truth = theirs.get_Pk_grid(nonlinear=nonlinear)
        inside = (k > 1e-4) & (k < 2)
        found = ours.get_Pk_interpolator(nonlinear=nonlinear).P(z, k[inside])
        np.testing.assert_allclose(found, truth[:, inside], rtol=3e-3)
    np.testing.assert_allclose(ours.get_sigma8_z(z), theirs.get_sigma8_z(z), rtol=1e-3)
    np.testing.assert_allclose(ours.get_fsigma8(z), theirs.get_fsigma8(z), rtol=1e-3)


def test_and_every_derived_parameter_of_cobayas_camb(tmp_path):
    info = analysis({"Hubble": {"z": Z}})
    usual = get_model(deepcopy(info)).theory["camb"].get_can_provide_params()
    inputs = {*LCDM, "omegabh2", "omegach2", "lmax"}
    info["params"] |= dict.fromkeys(sorted(usual - inputs))
    info["theory"]["camb"]["params"] = {name: {"derived": True} for name in CONFORMAL_TIMES}
    both_models(tmp_path, info)


@pytest.mark.parametrize(("omk", "near"), [(0, True), (0.05, False)])
def test_takahashis_halofit_has_its_own_baseline_in_a_flat_model(tmp_path, omk, near):
    power = {"Pk_grid": {"z": Z, "k_max": 5}}
    campaign = start(tmp_path, analysis(power, {"halofit_version": "takahashi"}, omk=omk))
    job, (part,) = campaign.jobs["camb"].job.spec, campaign.targets["nonlinear_pk"].recipe.parts
    point = campaign.space.fixed | {"omch2": 0.12}
    truth = np.log(run(job, point, {})["nonlinear_pk"]).ravel()
    assert (np.abs(part.inputs(Points(point))[0] - truth).max() < 0.2) == near


def test_cocoas_name_for_the_neutrinos_density_is_known(tmp_path):
    info = analysis({"Hubble": {"z": Z}}, omegan2=None, omegal=None)
    assert "omnuh2" in start(tmp_path, info).targets


def test_parameters_count_wherever_the_yaml_gives_them(tmp_path):
    info = analysis({"Cl": {"tt": 3400}}, As="lambda x: 1e-9 * 2**x", x={"prior": [0, 2]})
    info["theory"]["camb"]["params"] = {
        "nnu": {"prior": [2, 4], "ref": 3.1},
        "sigma8": {"derived": True},
    }
    campaign = start(tmp_path, info)
    assert campaign.space.varied.keys() == {"omch2", "logA", "nnu"}
    assert campaign.space.varied["logA"].range == pytest.approx(np.log([10, 40]))
    assert campaign.targets["tt"].observable.axes[0].nodes[-1] == 3400
    written = yaml_load_file(str(tmp_path / "campaign" / "analysis.yaml"))
    assert written["params"].keys() >= {"nnu", "sigma8"}


def test_a_constant_w_may_be_below_minus_one_and_other_limits_are_cambs(tmp_path):
    free = {"w": {"prior": [-2, 0], "ref": -1.2}, "ombh2": 0.05, "omk": -0.4, "wa": 0, "zre": None}
    ours, theirs = both_models(tmp_path, analysis({"Hubble": {"z": Z}}, **free))
    np.testing.assert_allclose(ours.get_Hubble(Z), theirs.get_Hubble(Z), rtol=1e-5)
    assert not Folder(tmp_path / "campaign").campaign.space.constraints


def test_an_evolving_fluid_is_allowed_on_both_sides_of_minus_one_as_in_camb(tmp_path):
    free = {"w": {"prior": [-2, -0.5], "ref": -1.1, "proposal": 0.2}}
    free["wa"] = {"prior": [-0.4, 0.4], "ref": -0.1, "proposal": 0.2}
    info = analysis({"Hubble": {"z": Z}}, omch2=0.12, **free)
    space, model = start(tmp_path, info).trained_space, get_model(info)
    points = [{"w": w, "wa": wa} for w in (-1.2, -1.05, -0.95, -0.8) for wa in (-0.1, 0.1)]
    computed = [bool(np.isfinite(model.logpost(point))) for point in points]
    assert computed == [True, True, True, False, False, True, True, True]
    assert space.allows(np.array([space.to_unit(point) for point in points])).tolist() == computed


@pytest.mark.parametrize("place", ["params", "extra_args"])
def test_warm_dark_matter_is_refused_by_name(tmp_path, place):
    warm = {"omwdmh2": 0.01, "m_wdm": 1.0}
    info = analysis(SPECTRA, **warm) if place == "params" else analysis(SPECTRA, warm)
    with pytest.raises(InputError, match="wdm"):
        start(tmp_path, info)


def test_a_yaml_for_an_earlier_camb_and_cobaya_keeps_its_meaning(tmp_path):
    info = analysis(SPECTRA, {"lens_margin": 1250})
    info["theory"]["camb"] |= {"use_renames": True, "version": "1.3.5"}
    assert start(tmp_path, info).jobs["camb"].job.spec.extra_args["lens_output_margin"] == 1250


def test_cobayas_stock_input_starts_around_its_ref(tmp_path):
    info = create_input(preset="planck_2018_camb", neutrinos="varying_Neff")
    campaign = start(tmp_path, info | {"likelihood": analysis(SPECTRA)["likelihood"]})
    ranges = campaign.space.extents()
    assert ranges.keys() == {"ombh2", "omch2", "theta_MC_100", "tau", "logA", "ns", "nnu"}
    assert ranges["nnu"] == pytest.approx((3.044 - 0.15, 3.044 + 0.15))
    assert campaign.space.fixed == {"mnu": 0.06, "omk": 0, "r": 0, "w": -1}


@pytest.mark.parametrize(
    ("name", "message"), [("absent.ccl.Theory", "module 'absent'"), ("math.absent", "'absent'")]
)
def test_a_python_name_that_is_missing_gets_one_sentence(tmp_path, name, message):
    (tmp_path / "run.yaml").write_text(f"theory: {{own: {{external: !!python/name:{name} }}}}")
    with pytest.raises(InputError, match=f"{message}[^^]*; install it"):
        start_from(tmp_path / "campaign", tmp_path / "run.yaml")


@pytest.mark.parametrize(
    ("info", "message"),
    [
        (analysis({"CAMBdata": None}), "needs CAMBdata"),
        (analysis({"Cl": {"tp": 100}}), "the spectrum tp"),
        (analysis({"Cl": {"tt": 13_000}}), "ell = 13000"),
        (analysis({"Omega_nu_massive": {"z": Z}}), "needs Omega_nu_massive"),
        (analysis({"Hubble": {"z": [5000]}}), "hubble up to z = 5000"),
        (analysis({"Pk_grid": {"z": [0, 1500], "k_max": 1}}), "nonlinear_pk up to z = 1500"),
        (analysis(SPECTRA, {"recombination_model": "CosmoRec"}), "CosmoRec.*out to get.*RECFAST"),
        (
            analysis(SPECTRA) | {"theory": {"camb": {"params": {"akthom": {"derived": True}}}}},
            "akthom, which emuherd doesn't derive",
        ),
        (analysis({"Pk_grid": {"z": Z, "k_max": 9}}, {"Transfer.kmax": 1.2}), "k = 1.2, short of"),
        (analysis({"Pk_grid": {"z": Z, "k_max": 500}}), "kmax must be"),
        (analysis({"Pk_grid": {"z": Z, "k_max": 1, "hubble_units": True}}), "hubble_units"),
        (analysis({"Pk_grid": {"z": Z, "k_max": 1, "vars_pairs": ["delta_cdm"] * 2}}), "delta_cdm"),
        (analysis(SPECTRA, {"Do21cm": True, "min_l": 1}), "Do21cm = True, min_l = 1"),
        (analysis(SPECTRA, {"max_l": 420}), "max_l must be at least"),
        (analysis(SPECTRA, {"nu_mass_fractions": 1.0}), "nu_mass_fractions = 1.0"),
        (analysis(SPECTRA, TWO_MASSES, N_eff=None), "N_eff"),
        (analysis(SPECTRA, {"AccuracyBoost": 30}), "AccuracyBoost = 30"),
        (analysis(SPECTRA, {"Accuracy.BesselBoost": "high"}), "BesselBoost = high"),
        (analysis(SPECTRA, {"dark_energy_model": "EarlyQuintessence"}), "EarlyQuintessence"),
        (analysis(SPECTRA, max_zrei=[20, 40]), "varies CAMB's max_zrei"),
        (analysis(SPECTRA, H0="gone"), "has no H0"),
        (analysis(SPECTRA, omch2=0.12), "varies none"),
        (analysis(SPECTRA, omch2={"prior": {"min": 0, "max": "ten"}}), "omch2"),
        (analysis(SPECTRA) | {"likelihood": {"x": {"class": "absent.Like"}}}, "absent"),
        (analysis(SPECTRA) | {"theory": {"classy": None}}, "only CAMB"),
        (analysis(SPECTRA) | {"theory": {"camb": {"path": "absent/CAMB"}}}, "is no folder"),
        (analysis(SPECTRA) | {"sampler": {"mcmc": {"Rminus_stop": 0.1}}}, "Rminus_stop"),
        (analysis(SPECTRA) | {"theory": ["camb"]}, "'theory' must hold names"),
        (analysis(SPECTRA) | {"theory": {"camb": {"external_primordial_pk": True}}}, "primordial"),
    ],
)
def test_what_cant_be_served_is_named_and_leaves_no_folder(tmp_path, info, message):
    with pytest.raises(InputError, match=message) as refusal:
        start(tmp_path, info)
    assert "\n" not in str(refusal.value)
    assert not (tmp_path / "campaign").exists()
