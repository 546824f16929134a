"""Campaigns from a CAMB .ini file."""

import camb
import numpy as np
import pytest

from emuherd.errors import InputError
from emuherd.jobs import results
from emuherd_coordinator.starting.start import start_from
from emuherd_coordinator.storage.folder import Folder
from emuherd_worker.jobs.cmb import run

MODEL = """
get_scalar_cls = T
get_transfer = F
l_max_scalar = 900
ombh2 = 0.022
omch2 = 0.125
omnuh2 = 0
omk = 0
temp_cmb = 2.7255
helium_fraction = 0.25
massless_neutrinos = 3.044
massive_neutrinos = 0
reionization = T
re_use_optical_depth = T
re_optical_depth = 0.08
scalar_amp(1) = 2e-9
scalar_spectral_index(1) = 0.95
"""


def start(tmp_path, content, name="input.ini"):
    (tmp_path / name).write_text(content)
    remarks = " ".join(start_from(tmp_path / "campaign", tmp_path / name))
    return Folder(tmp_path / "campaign").campaign, remarks


def test_an_ini_file_gives_the_model_that_camb_reads_from_it(tmp_path):
    model = {"H0": 69, "ombh2": 0.023, "omch2": 0.11, "tau": 0.06, "As": 2.2e-9, "ns": 0.97}
    model |= {"nnu": 3.4, "mnu": 0.2, "num_massive_neutrinos": 3, "nrun": -0.02, "w": -0.9}
    settings = camb.set_params(**model, lmax=400, lens_potential_accuracy=1, redshifts=[0])
    settings.Reion.helium_redshift = 3.6
    settings.write_ini(str(tmp_path / "base.ini"), validate=False)
    own = "DEFAULT(base.ini)\r\n  L_MAX_SCALAR= 400 # enough\r\nomch2 = 1.15D-1\r\n"
    campaign, remarks = start(tmp_path, own, "mine.INI")
    assert campaign.jobs["camb"].job.spec.extra_args["Reion.helium_redshift"] == 3.6
    assert "evolve_baryon_cs" not in remarks
    job = campaign.jobs["camb"].job
    [centre] = campaign.space.points(np.full((1, 6), 0.5))
    found = results.decode(results.encode(run(job.spec, centre | {"tau": 0.06}, {})), job.outputs)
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
        ("a.ini", "hubble = 67\nthetastar = 0.0104", "just one of hubble"),
        ("a.ini", "hubble = 67\nl_max_scalar = 20000", "ends at 12000"),
        ("a.ini", "hubble = 67,5", "hubble is '67,5'"),
        ("a.ini", "DEFAULT(a.ini)", "includes itself"),
        ("a.txt", "", "must end in"),
    ],
)
def test_what_cant_be_used_is_named_and_leaves_no_folder(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        start(tmp_path, content, name)
    assert not (tmp_path / "campaign").exists()


@pytest.mark.parametrize(
    "lines",
    [
        "hubble = 69\ndo_lensing = F",
        "thetastar = 0.0104\ndo_lensing = T\ndo_nonlinear = 0",
        "cosmomc_theta = 0.01042\ndo_lensing = T\ndo_nonlinear = 2\nk_eta_max_scalar = 9000",
    ],
)
def test_its_lensing_and_its_angle_are_the_files(tmp_path, lines):
    campaign, _ = start(tmp_path, f"{MODEL}\n{lines}")
    job = campaign.jobs["camb"].job
    [centre] = campaign.space.points(np.full((1, 6), 0.5))
    found = run(job.spec, centre, {})
    lines = "\n".join([f"hubble = {found['H0']}", *lines.splitlines()[1:]])
    (tmp_path / "plain.ini").write_text(f"{MODEL}\n{lines}")
    truth = camb.get_results(camb.read_ini(str(tmp_path / "plain.ini"), no_validate=True))
    expected = truth.get_total_cls(CMB_unit="muK")
    for column, name in enumerate(("tt", "ee")):
        np.testing.assert_allclose(found[name][:599], expected[2:601, column], rtol=3e-3)
    if "theta_MC_100" in centre:
        assert truth.cosmomc_theta() == pytest.approx(0.01042, rel=1e-5)
    if "thetastar_100" in centre:
        assert truth.get_derived_params()["thetastar"] == pytest.approx(1.04, rel=1e-5)


def test_a_high_lmax_is_kept(tmp_path):
    campaign, _ = start(tmp_path, "hubble = 70\nl_max_scalar = 7100")
    assert campaign.targets["tt"].observable.axes[0].nodes[-1] == 7100


def test_ini_files_override_each_other_as_in_camb(tmp_path):
    (tmp_path / "defaults.ini").write_text("omk = 0.01\nw = -0.8\nhelium_fraction = 0.3\nwa = 0.1")
    (tmp_path / "included.ini").write_text("omk = 0.02\nEND\nw = -0.7")
    own = "DEFAULT(defaults.ini)\nINCLUDE(included.ini)\nhubble = 70\nhelium_fraction ="
    campaign, _ = start(tmp_path, own, "mine.ini")
    assert campaign.space.fixed.items() >= {"omk": 0.02, "w": -0.8, "YHe": 0.24}.items()
    assert campaign.jobs["camb"].job.spec.dark_energy == "fluid"
    assert campaign.jobs["camb"].job.spec.lensing == "none"
