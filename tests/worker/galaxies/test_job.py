"""The galaxies job on small real boxes, against the mean of many mocks on the same halos."""

import tomllib

import numpy as np
import pytest

from emuherd.baselines import BASELINES
from emuherd.jobs.results import BadResultError, encode
from emuherd.numerics.points import Points
from emuherd_coordinator.campaign.campaign import resolve_campaign
from emuherd_coordinator.campaign.templates import template_text
from emuherd_coordinator.results.replica_comparison import disagreement
from emuherd_worker import galaxies
from emuherd_worker.galaxies import expectation
from emuherd_worker.galaxies.correlation import SeparationBins, edges_around
from emuherd_worker.galaxies.occupation import Hod
from emuherd_worker.galaxies.tabulation import Scales
from emuherd_worker.halos import HostHalos
from emuherd_worker.halos.concentration import median_c200m
from emuherd_worker.jobs import galaxies as galaxies_job
from emuherd_worker.jobs import inputs_of
from tests.simulations import Graph, job

pytestmark = pytest.mark.xdist_group("galaxies")

POINT = {"omega_m": 0.14, "omega_b": 0.022, "sigma8": 0.85, "h": 0.7, "ns": 0.96}
POINT |= {"w0": -1.0, "wa": 0.0, "omega_nu": 0.0}
HOD = {"log_mmin": 12.9, "sigma_logm": 0.2, "log_m1": 13.5, "alpha": 0.9, "kappa": 0.5}
CAMB = job("camb", z=[0.55, 1.0], k=[0.001, 5.0], kmax=6)
SIZE = {"particles": 48, "box": 61.0, "steps": 20, "bend": 0.2, "host_halos": True, "paired": False}
BOXES = job("treepm", CAMB, realisations=2, **SIZE)
RANGES = {"r": [0.4, 7.0], "k": [0.3, 1.0], "pimax": 15}
GALAXIES = job("galaxies", CAMB, BOXES, **RANGES)


@pytest.fixture(scope="module")
def graph():
    return Graph(POINT)


@pytest.fixture(scope="module")
def inputs(graph):
    return inputs_of(GALAXIES, [graph.result(CAMB), graph.result(BOXES), graph.result(BOXES, 1)])


def test_the_tabulated_clustering_is_the_mean_of_mocks(inputs, monkeypatch):
    """With the box's own abundances and waves, and one mass for all the halos of a class."""
    k, rows = inputs["wide_pk_cb"].output.axes[0].values, inputs["host_halos"].values
    linear = np.array([k, inputs["wide_pk_cb"].values[:, 0]])
    found = HostHalos.of_rows(
        rows[: int(inputs["host_halo_count"].values[0])], POINT, 61, 0.55, linear, 0
    )
    mass = 10 ** np.repeat([14.005, 13.505, 12.9049], [10, 20, len(found) - 30])
    parts = found.position, found.velocity, mass, median_c200m(mass, POINT, 0.55, *linear)
    hosts = HostHalos(*parts, box=61, z=0.55, cosmo=POINT, complete_mass=0)
    counts = np.histogram(np.log10(hosts.mass), np.arange(10.5, 16.001, 0.01))[0]
    monkeypatch.setattr(expectation, "_abundance", lambda *_: counts / 61**3 / (0.01 * np.log(10)))
    monkeypatch.setattr(expectation, "missing_correlations", lambda r, *_: np.zeros((3, 4, len(r))))
    bins = SeparationBins(edges_around(np.geomspace(0.5, 7, 6)), 15)
    mocks = [galaxies.populate(hosts, HOD, seed=seed) for seed in range(150)]
    measured = [
        galaxies.correlation_functions(mock, bins.edges, pimax=15)
        | galaxies.power_spectra(mock, [0.62, 0.78])
        for mock in mocks
    ]
    scales = Scales(bins, np.array([measured[0]["k"][0], 1.0]), 61, linear)
    expected = expectation.Expectation([hosts], scales)(Hod(**HOD))
    density = np.array([mock.number_density for mock in mocks])
    assert expected["number_density"][0] == pytest.approx(density.mean(), rel=0.015)
    for name in ("xi", "wp", "xi0", "xi2", "galaxy_pk", "pk0", "pk2"):
        values = np.array([each[name] for each in measured])
        mean, error = np.average(values, axis=0, weights=density**2), values.std(axis=0) / 150**0.5
        size, tabulated = (expected[n][0][: len(mean)] for n in (name.replace("2", "0"), name))
        assert (abs(tabulated - mean) < 0.03 * size + 2.5 * error).all(), name


def test_its_result_is_near_a_halo_model_and_counts_pairs_once(inputs):
    galaxies_job._tabulated.cache_clear()
    for hod in (HOD, HOD | {"log_mmin": 13.1, "sigma_logm": 0.6}):
        result = galaxies_job.run(GALAXIES.spec, POINT | hod, inputs)
        GALAXIES.check(encode(result), POINT | hod)
        for name, within in {"number_density": 0.2, "wp": 0.7, "pk0": 0.7}.items():
            nodes = [axis.values for axis in GALAXIES.outputs[name].axes]
            model = BASELINES[f"hod_{name}/1"].on_grid(*nodes)(Points(POINT | hod))[0]
            assert abs(np.log(result[name]) - model).max() < within, name
            assert 1e-4 < np.linalg.norm(result[f"{name}_noise"], axis=-1).mean() < 0.5
    assert galaxies_job._tabulated.cache_info().misses == 1
    with pytest.raises(ValueError, match="give the HOD more satellites"):
        galaxies_job.run(GALAXIES.spec, POINT | HOD | {"log_m1": 17, "alpha": 2}, inputs)
    with pytest.raises(ValueError, match=r"halos under 2\.4e\+12 solar masses"):
        galaxies_job.run(GALAXIES.spec, POINT | HOD | {"log_mmin": 12.1}, inputs)
    forged = result | {"pk0": result["pk0"] + 0.009 * result["pk0"].max()}
    assert disagreement(result, forged, GALAXIES.outputs)[0] == "pk0"


def test_a_pair_of_runs_is_one_draw_of_errors_and_a_correction_needs_the_same_pimax():
    paired = job("treepm", CAMB, realisations=4, **SIZE | {"paired": True})
    assert job("galaxies", CAMB, paired, **RANGES).outputs["wp_noise"].shape[-1] == 2
    tables = tomllib.loads(template_text("mira-titan-galaxies"))
    assert not any("std" in remark for remark in resolve_campaign(tables).remarks)
    tables["jobs"]["galaxies"]["pimax"] = 40
    with pytest.raises(ValueError, match="same outputs"):
        resolve_campaign(tables)
    del tables["jobs"]["central_galaxies"]
    assert any("std will lack" in remark for remark in resolve_campaign(tables).remarks)


def test_hosts_change_nothing_else_and_forged_ones_are_refused(graph):
    honest = graph.result(BOXES)
    plain = graph.result(job("treepm", CAMB, realisations=2, **SIZE | {"host_halos": False}))
    assert all(np.array_equal(honest[name], plain[name]) for name in plain)
    assert honest["complete_mass"] == pytest.approx(50 * 2.7754e11 * 0.14 * (61 / 48) ** 3, 1e-3)
    BOXES.check(encode(honest), POINT)
    rows = honest["host_halos"]
    for change, message in [
        ({"host_halos": rows[::-1]}, "masses don't fall"),
        ({"host_halos": rows[:-1]}, "host_halo_count"),
        ({"host_halos": rows + 61 * np.eye(8)[0]}, "outside the box"),
        ({"host_halos": rows * [1, 1, 1, 1, 1, 1, 1, -1]}, "speeds"),
        ({"host_halos": rows * [1, 1, 1, 1, 1, 1, 10, 1]}, "more mass"),
        ({"complete_mass": 0.9 * honest["complete_mass"]}, "complete_mass"),
    ]:
        with pytest.raises(BadResultError, match=message):
            BOXES.check(encode(honest | change), POINT)
    heavier = honest | {"host_halos": rows * [1, 1, 1, 1, 1, 1, 1.15, 1]}
    assert disagreement(honest, heavier, BOXES.outputs)[0] == "host_halos"


@pytest.mark.parametrize(
    ("boxes", "change", "message"),
    [
        (BOXES, {"r": [0.4, 10]}, "r may reach 7.62"),
        (BOXES, {"k": [0.1, 1]}, "k must lie from 0.144"),
        (job("treepm", CAMB, particles=48, box=61.0), {}, "host_halos = true"),
    ],
)
def test_settings_that_the_boxes_cant_give_are_refused(boxes, change, message):
    with pytest.raises(ValueError, match=message):
        _ = job("galaxies", CAMB, boxes, **RANGES | change).outputs
