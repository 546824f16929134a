import numpy as np
import pytest
from scipy.integrate import simpson
from scipy.special import spherical_jn

from emuherd.jobs.boltzmann.mass_function import MassFunctionJob
from emuherd.jobs.boltzmann.matter import CambJob
from emuherd_worker.jobs import Input, camb, mass_function
from tests.reference import FIDUCIAL, MASSIVE, Universe


@pytest.mark.parametrize(("point", "z_range"), [(FIDUCIAL, (0, 2.02)), (MASSIVE, (0.5, 1))])
def test_the_jobs_agree_with_an_independent_calculation(point, z_range):
    job = CambJob(z=z_range)
    outputs = {each.name: each for each in job.outputs({})}
    found = dict(camb.run(job, point, {}))
    spectrum = Input(outputs["wide_pk_cb"], found.pop("wide_pk_cb"))
    found |= mass_function.run(MassFunctionJob(), point, {"wide_pk_cb": spectrum})

    k, z = (axis.values for axis in outputs["linear_pk"].axes)
    mass = MassFunctionJob().outputs(outputs)[0].axes[0].values
    truth = Universe(point, np.union1d(0, z)).observables(k, mass)
    assert (k[0], k[-1], z[0], z[-1], mass[0], mass[-1]) == (0.001, 10, *z_range, 2e12, 1e15)
    for name, values in found.items():
        expected = truth[name][..., -len(z) :] if truth[name].ndim else truth[name]
        np.testing.assert_allclose(values, expected, rtol=2e-4 if name == "mass_function" else 1e-6)


def test_fixed_parameters_are_among_the_camb_settings():
    settings = CambJob().provenance({"h": 0.7, "omega_nu": 0.0, "sigma8": 0.8})["camb_settings"]
    assert (settings["H0"], settings["omnuh2_active"]) == (70, 0)
    assert "omch2" not in settings


def test_revision_one_keeps_its_grids():
    """Stored results hold no axes, so a change here needs a new revision."""
    outputs = {each.name: each for each in CambJob().outputs({})}
    axes = [
        *outputs["linear_pk"].axes,
        outputs["wide_pk_cb"].axes[0],
        MassFunctionJob().outputs(outputs)[0].axes[0],
    ]
    assert [(len(axis.nodes), axis.nodes[len(axis.nodes) // 2]) for axis in axes] == [
        (214, 0.228782),
        (16, 0.803033),
        (234, 0.206512),
        (33, 44721400000000.0),
    ]


def test_a_closed_universe_has_a_wide_spectrum_with_its_sigma8():
    job = CambJob(also=("omk",))
    found = camb.run(job, FIDUCIAL | {"omk": -0.1}, {})
    assert all(np.isfinite(each).all() for each in found.values())
    wide = next(each for each in job.outputs({}) if each.name == "wide_pk_cb")
    k, power = wide.axes[0].values, found["wide_pk_cb"][:, 0]
    window = 3 * spherical_jn(1, x := 8 / FIDUCIAL["h"] * k) / x
    variance = simpson(k**3 * power * window**2, x=np.log(k)) / (2 * np.pi**2)
    assert np.sqrt(variance) == pytest.approx(FIDUCIAL["sigma8"], rel=2e-3)
