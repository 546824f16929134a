"""Campaigns from a Cobaya YAML or a CAMB .ini file."""

from pathlib import Path

import camb
import numpy as np
import pytest
from cobaya.cosmo_input import create_input
from cobaya.model import get_model
from cobaya.yaml import yaml_dump, yaml_load_file

from emuherd.errors import InputError
from emuherd.jobs import results
from emuherd_coordinator.starting.start import start_from
from emuherd_coordinator.storage.folder import Folder
from emuherd_worker.jobs.cmb import run
from tests.campaigns import edit

EXAMPLE = Path(__file__).parents[3] / "examples" / "neff.yaml"


def start(tmp_path, content, name="input.yaml"):
    (tmp_path / name).write_text(content if isinstance(content, str) else yaml_dump(content))
    remarks = " ".join(start_from(tmp_path / "campaign", tmp_path / name))
    return Folder(tmp_path / "campaign").campaign, remarks


def test_cobayas_own_input_is_carried_over_and_each_change_is_named(tmp_path):
    info = create_input(preset="planck_2018_camb", neutrinos="varying_Neff")
    info["theory"]["camb"]["extra_args"] |= {"AccuracyBoost": 1.5, "Do21cm": True, "nrun": 0.01}
    info["params"] |= {"ns": {"prior": [0.9, 1.1]}, "A_planck": 1, "z_eq": None}
    campaign, remarks = start(tmp_path, info)
    ranges = {name: each.range for name, each in campaign.space.varied.items()}
    assert ranges.keys() == {"ombh2", "omch2", "theta_MC_100", "tau", "logA", "ns", "nnu"}
    assert (ranges["ns"], ranges["nnu"], ranges["logA"]) == ((0.9, 1.1), (1.744, 4.344), (2.9, 3.2))
    assert campaign.space.fixed == {"mnu": 0.06, "nrun": 0.01, "omk": 0, "r": 0, "w": -1}
    job = campaign.jobs["camb"].job.spec
    assert (job.accuracy_boost, job.lens_potential_accuracy) == (1.5, 1)
    for named in ("Do21cm = True", "nnu is trained from 1.744", "A_planck", "z_eq"):
        assert named in remarks
    assert "ns is trained" not in remarks


def test_a_formula_gives_its_range_and_is_never_run(tmp_path):
    info = yaml_load_file(str(EXAMPLE))
    info["params"] |= {"ob": {"prior": [2.1, 2.3], "drop": True}, "ombh2": "lambda ob: ob / 100"}
    info["params"] |= {"logA": {"prior": [-8.7, -8.6], "drop": True}, "As": "lambda logA: 10**logA"}
    info["params"] |= {"x": [-0.5, 0.5], "mnu": "lambda x: x**2", "num_massive_neutrinos": 3}
    campaign, _ = start(tmp_path, info)
    ranges = campaign.space.extents()
    assert (ranges["ombh2"], ranges["mnu"]) == ((0.021, 0.023), (0, 0.25))
    assert ranges["logA"] == pytest.approx((1.3 * np.log(10), 1.4 * np.log(10)))
    assert campaign.jobs["camb"].job.spec.num_massive_neutrinos == 3
    info["params"]["ombh2"] = f"lambda ob: open('{tmp_path}/ran', 'w')"
    with pytest.raises(InputError, match="ombh2 is not plain arithmetic"):
        start(tmp_path, info)
    assert not (tmp_path / "ran").exists()


def test_an_ini_file_gives_the_model_that_camb_reads_from_it(tmp_path):
    model = {"H0": 69, "ombh2": 0.023, "omch2": 0.11, "tau": 0.06, "As": 2.2e-9, "ns": 0.97}
    model |= {"nnu": 3.4, "mnu": 0.2, "num_massive_neutrinos": 3, "nrun": -0.02, "w": -0.9}
    settings = camb.set_params(**model, lmax=400, lens_potential_accuracy=1, redshifts=[0])
    settings.Reion.helium_redshift = 3.6
    settings.write_ini(str(tmp_path / "base.ini"), validate=False)
    own = "DEFAULT(base.ini)\r\n  L_MAX_SCALAR= 400 # enough\r\nomch2 = 1.15D-1\r\n"
    campaign, remarks = start(tmp_path, own, "mine.INI")
    assert "re_helium_redshift = 3.6" in remarks
    assert "evolve_baryon_cs" not in remarks
    job = campaign.jobs["camb"].job
    [centre] = campaign.space.points(np.full((1, 6), 0.5))
    spec = job.spec.model_copy(update={"lens_potential_accuracy": 1})
    found = results.decode(results.encode(run(spec, centre | {"tau": 0.06}, {})), job.outputs)
    settings.omch2 = 0.115
    truth = camb.get_results(settings)
    np.testing.assert_allclose(found["tt"], truth.get_total_cls(400, "muK")[2:, 0], rtol=2e-3)
    assert found["rdrag"] == pytest.approx(truth.get_derived_params()["rdrag"], rel=1e-5)
    k = job.outputs["linear_pk"].axes[0].values
    power = truth.get_matter_power_interpolator(False, hubble_units=False, k_hunit=False)
    np.testing.assert_allclose(found["linear_pk"][:, 0], power.P(0, k), rtol=5e-3)
    assert found["nonlinear_pk"][-1, 0] > 3 * found["linear_pk"][-1, 0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", "theory: {classy: }\nlikelihood: {one: }", "only CAMB"),
        ("a.yaml", EXAMPLE.read_text().replace("  sigma8:", "  sigma8: 0.8"), "give logA"),
        ("a.yaml", EXAMPLE.read_text().replace("max: 10}", "max: ten}"), "can't be read"),
        (
            "a.yaml",
            EXAMPLE.read_text().replace("sigma8:", "standard_neutrino_neff: 3"),
            "is 3 here",
        ),
        ("a.yaml", "theory: [camb]\nlikelihood: {one: }", "'theory' must hold names"),
        ("a.ini", "hubble = 67,5", "hubble is '67,5'"),
        ("a.ini", "DEFAULT(a.ini)", "includes itself"),
        ("a.txt", "", "must end in"),
    ],
)
def test_what_cant_be_used_is_named_and_leaves_no_folder(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        start(tmp_path, content, name)
    assert not (tmp_path / "campaign").exists()


@pytest.mark.needs("data")
def test_the_written_analysis_gives_cambs_likelihood_with_n_eff(programs, tmp_path, data):
    info = {
        "theory": {"camb": {"extra_args": {"lens_potential_accuracy": 1}}},
        "likelihood": {"bao.desi_dr2": None},
        "params": {"H0": [66, 72], "nnu": [2.5, 3.6], "ombh2": 0.0224, "YHe": 0.26, "omegam": None},
        "packages_path": str(data / "cobaya"),
    }
    start(tmp_path, info)
    edit(tmp_path / "campaign", "[48, 96, 192]\nholdout = 30", "[12]")
    text = (tmp_path / "campaign" / "campaign.toml").read_text()
    edit(tmp_path / "campaign", text[text.index("omega_de = {}") : text.index("rdrag = {}")], "")
    edit(tmp_path / "campaign", text[text.index("zdrag = {}") : text.index("[likelihood")], "")
    programs.emuherd("run", tmp_path / "campaign")
    ours, theirs = (
        get_model(each).logposterior({"H0": 69.3, "nnu": 3.3})
        for each in (yaml_load_file(str(tmp_path / "campaign" / "analysis.yaml")), info)
    )
    assert ours.loglike == pytest.approx(theirs.loglike, abs=0.02)
    assert ours.derived[0] == pytest.approx(theirs.derived[0], rel=1e-4)


def test_ini_files_override_each_other_as_in_camb(tmp_path):
    (tmp_path / "defaults.ini").write_text("omk = 0.01\nw = -0.8\nhelium_fraction = 0.3\nwa = 0.1")
    (tmp_path / "included.ini").write_text("omk = 0.02\nEND\nw = -0.7")
    own = "DEFAULT(defaults.ini)\nINCLUDE(included.ini)\nhubble = 70\nhelium_fraction ="
    campaign, remarks = start(tmp_path, own, "mine.ini")
    assert campaign.space.fixed.items() >= {"omk": 0.02, "w": -0.8, "YHe": 0.24}.items()
    assert campaign.jobs["camb"].job.spec.dark_energy == "fluid"
    assert "do_nonlinear = 0" in remarks


def test_evolving_dark_energy_is_named_as_ppf(tmp_path):
    info = yaml_load_file(str(EXAMPLE))
    info["params"] |= {"w": [-1.2, -0.8], "wa": [-0.3, 0.3]}
    assert "is PPF" in start(tmp_path, info)[1]
    theory = yaml_load_file(str(tmp_path / "campaign" / "analysis.yaml"))["theory"]
    assert theory["emuherd.cobaya.EmulatorTheory"]["extra_args"]["dark_energy_model"] == "ppf"
