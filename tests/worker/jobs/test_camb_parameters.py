"""CAMB's further parameters, from a campaign file to the job's numbers."""

import camb
import numpy as np
import pytest
from pydantic import ValidationError

from emuherd.baselines.cmb.expansion import expansion
from emuherd.errors import InputError
from emuherd.jobs.boltzmann.cmb import CmbJob
from emuherd.jobs.boltzmann.matter import CambJob
from emuherd_coordinator.campaign.templates import template_text
from emuherd_coordinator.storage.folder import Folder, create_folder
from emuherd_worker.jobs import camb as camb_job
from emuherd_worker.jobs import cmb as cmb_job
from tests.reference import MASSIVE, PLANCK, Universe

POINT = PLANCK | {"omk": 0.0, "r": 0.0, "w": -1.0, "mnu": 0.06}


def campaign(tmp_path, template, line):
    create_folder(
        tmp_path, template_text(template).replace("[parameters]\n", f"[parameters]\n{line}\n")
    )
    return Folder(tmp_path).campaign


def test_every_number_that_camb_takes_is_a_parameter_but_for_warm_dark_matter():
    taken = CmbJob.parameters + tuple(CmbJob.optional)
    ours = {"As": "logA", "cosmomc_theta": "theta_MC_100", "thetastar": "thetastar_100"}
    ours |= {"omnuh2": "mnu", "omnuh2_active": "mnu"}
    left = {name for name in camb.get_valid_numerical_params() if ours.get(name, name) not in taken}
    limits_of_searches, table_of_w = (
        {"max_zrei", "HMCode_wiggle_max_fnu"},
        {"wde_a_array", "wde_w_array"},
    )
    assert left == limits_of_searches | table_of_w | {"omwdmh2", "m_wdm"}


@pytest.mark.parametrize("template", ["mira-titan", "planck"])
def test_one_line_varies_one_and_its_default_leaves_the_provenance(tmp_path, template):
    job = campaign(tmp_path, template, "nnu = [2.5, 3.5]\nYHe = 0.25").jobs["camb"].job.spec
    assert {"nnu", "YHe"} < set(job.takes)
    settings = job.provenance({"YHe": 0.25})["camb_settings"]
    assert (settings["YHe"], "nnu" in settings) == (0.25, False)


@pytest.mark.parametrize(
    ("template", "line", "message"),
    [
        ("planck", "N_eff = [2, 4]", "did you mean 'nnu'"),
        ("planck", "H0 = [60, 70]", "theta_MC_100 and H0 set the same"),
        ("planck", "nt = [-1, 1]", "nt does nothing without tensors"),
        ("planck", "HMCode_logT_AGN = [7, 8]", "mead2020_feedback"),
        ("mira-titan", "mnu = [0, 1]", "convert it to omega_nu"),
        ("mira-titan-pm", "nnu = [2, 4]", "remove nnu"),
    ],
)
def test_one_that_would_be_ignored_or_misused_is_refused(tmp_path, template, line, message):
    with pytest.raises(InputError, match=message):
        campaign(tmp_path, template, line)


def test_a_worker_refuses_a_parameter_that_it_doesnt_know():
    with pytest.raises(ValidationError, match="can't vary axion"):
        CambJob(also=["axion"])


def test_the_matter_job_gives_cambs_numbers():
    more = {"nnu": 3.6, "YHe": 0.28, "nrun": -0.03, "omk": 0.05}
    job = CambJob(also=tuple(more), z=(0, 1))
    found, axes = camb_job.run(job, MASSIVE | more, {}), job.outputs({})[0].axes
    truth = Universe(MASSIVE, axes[1].values, **more).observables(axes[0].values, np.array([1e14]))
    for name in found.keys() & truth:
        np.testing.assert_allclose(found[name], truth[name], rtol=1e-4, atol=1e-9, err_msg=name)


def test_the_cmb_job_takes_the_other_angle_and_reionisation_by_its_redshift():
    more = {"thetastar_100": 1.04, "zrei": 9.0, "nnu": 3.5, "wa": -0.5, "Alens": 1.3}
    job = CmbJob(also=tuple(more), lmax=300, lens_potential_accuracy=1, k=(0.001, 0.1), z=(0, 1))
    point = {name: (POINT | more)[name] for name in job.takes}
    found = cmb_job.run(job, point, {})
    assert (found["thetastar"], found["zrei"]) == pytest.approx((1.04, 9), rel=1e-6)
    truth = camb.get_results(camb.set_params(**job.camb_arguments(point)))
    np.testing.assert_allclose(found["bb"], truth.get_total_cls(300, "muK")[2:, 2], rtol=2e-3)


@pytest.mark.parametrize(
    "more", [{"nnu": 4.5}, {"wa": -1.0}, {"TCMB": 2.8}, {"nnu": 2.0, "wa": 0.5}]
)
def test_the_angle_and_h0_follow_each_other_as_in_camb(more):
    point = {name: POINT[name] for name in ("ombh2", "omch2", "omk", "w", "mnu")} | more
    settings = camb.set_params(**point, H0=72, dark_energy_model="ppf")
    theta = 100 * camb.get_background(settings).cosmomc_theta()
    assert expansion(point | {"H0": 72.0}).theta == pytest.approx(theta, rel=1e-4)
    assert expansion(point | {"theta_MC_100": theta}).h == pytest.approx(0.72, rel=5e-4)


@pytest.mark.parametrize(("highest", "baseline"), [("1.08", "cmb_scalar_tt/1"), ("1.2", "none")])
def test_peaks_are_lined_up_only_where_the_job_has_the_multipoles(tmp_path, highest, baseline):
    text = template_text("planck").replace("1.04338]", f"{highest}]")
    create_folder(tmp_path, text.replace('tt = { baseline = "none" }', "tt = {}"))
    assert Folder(tmp_path).campaign.targets["tt"].recipe.parts[0].baseline_name == baseline
