"""Whole high-resolution runs, from the library and as a worker's child calls them."""

from contextlib import suppress

import numpy as np
import pytest

import emuherd
from emuherd.jobs.results import BadResultError, decode, encode
from emuherd.jobs.simulations.catalogue import COLUMNS
from emuherd.jobs.simulations.treepm import HaloFinding, TreePmJob, TreePmResolution
from emuherd_coordinator.results.replica_comparison import disagreement
from emuherd_worker import nbody, treepm
from emuherd_worker.halos import find_halos
from emuherd_worker.jobs.checkpoint import Checkpoint
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.devices.cpu import Cpu
from emuherd_worker.nbody.initial_conditions.task_phases import phases_for
from emuherd_worker.nbody.steps import plan_steps, synchronising_alphas
from emuherd_worker.treepm.simulation import TreePm
from tests.reference import MASSIVE
from tests.simulations import Graph, job

LINEAR = emuherd.load("mira-titan-linear")["linear_pk_cb"]
SPECTRUM = LINEAR.axes["k"], LINEAR(MASSIVE, z=0)
SMALL = {"particles": 32, "box": 32.0, "steps": 20, "bend": 0.3}
BOX = job("treepm", job("camb"), **SMALL, twin={"particles": 16}, fewest=30)


@pytest.fixture(scope="module")
def run():
    return treepm.simulate(MASSIVE, *SPECTRUM, **SMALL, seed=2, redshifts=[1], fewest=30)


@pytest.fixture(scope="module")
def graph():
    return Graph(MASSIVE)


def test_faint_waves_grow_as_in_a_fluid():
    k, power = SPECTRUM
    size = {"particles": 32, "box": 300, "steps": 8}
    spectra = treepm.simulate(MASSIVE, k, power / 400, **size, seed=1, redshifts=[2]).spectra
    np.testing.assert_allclose(spectra.power[:2], spectra.linear[:2], rtol=0.012)


def test_a_run_that_stops_early_has_the_whole_runs_halos_of_that_time(run):
    early = treepm.simulate(
        MASSIVE, *SPECTRUM, **SMALL | {"steps": 12}, seed=2, final_z=1, fewest=30
    )
    assert set(early.halos["redshift"]) == {1}
    then = run.halos[run.halos["redshift"] == 1]
    assert early.halos["fof_mass"].sum() == pytest.approx(then["fof_mass"].sum(), rel=0.03)
    np.testing.assert_allclose(early.spectra.power[:10, 0], run.spectra.power[:10, 1], rtol=0.01)


def test_it_has_the_meshs_large_scales_and_more_power_on_small_ones(run):
    mesh = nbody.simulate(MASSIVE, *SPECTRUM, particles=32, mesh=64, box=32, steps=20, seed=2)
    ratio = run.spectra.power[:15, 0] / mesh.spectra.power[:, 0]
    assert abs(ratio[0] - 1) < 0.02
    assert ratio[-1] > 1.15


def test_folded_shells_have_the_power_of_a_direct_sum(run):
    place = 15 + 2  # The box folded three times, and that fold's eighth shell.
    waves = np.indices((19,) * 3).reshape(3, -1).T - 9
    waves = 3 * 2 * np.pi / 32 * waves[np.rint(np.linalg.norm(waves, axis=1)) == 8]
    sums = np.array([np.exp(1j * (run.position @ each)).mean() for each in waves])
    assert run.spectra.k[place] == pytest.approx(np.linalg.norm(waves, axis=1).mean())
    assert run.spectra.power[place, 0] == pytest.approx(32**3 * np.mean(abs(sums) ** 2), rel=0.01)


def test_halos_found_in_place_are_those_of_its_last_particles(run):
    later = find_halos(run.position, run.velocity, cosmo=MASSIVE, box=32, fewest=30)
    today = run.halos[run.halos["redshift"] == 0]
    assert len(later) == len(today) > 20
    assert set(run.halos["redshift"]) == {0, 1}
    for name, error in {"x": 0.05, "vx": 0.5, "vz": 0.5, "fof_mass": 1e6, "so_mass": 3e11}.items():
        np.testing.assert_allclose(later[name][:5], today[name][:5], atol=error)


def test_halos_move_between_outputs_as_their_velocities_say():
    """One output's kick is cut in two, and the other's ends the run. One box has too few halos."""
    seconds = 0.0197 / 62  # From ln a and H, in Mpc s/km.
    misses = []
    for seed in range(1, 7):
        halos = treepm.simulate(MASSIVE, *SPECTRUM, **SMALL, seed=seed, redshifts=[0.02]).halos
        now, before = (halos[halos["redshift"] == z] for z in (0, 0.02))
        for halo in now:
            moved = np.array([(halo[axis] - before[axis] + 16) % 32 - 16 for axis in "xyz"])
            same = np.linalg.norm(moved, axis=0).argmin()
            speeds = np.array([[halo[f"v{axis}"], before[same][f"v{axis}"]] for axis in "xyz"])
            misses.append([moved[:, same] @ speeds[:, each] for each in (0, 1)])
            misses[-1] /= seconds * (speeds**2).sum(axis=0)
    np.testing.assert_allclose(np.median(misses, axis=0), 1, atol=0.15)


@pytest.mark.parametrize("share", [0.03, 0.7])
def test_a_task_that_stops_in_its_twin_or_after_goes_on_to_the_same_bits(graph, tmp_path, share):
    def stop(fraction):
        if fraction > share:
            raise InterruptedError

    with suppress(InterruptedError):
        graph.compute(BOX, checkpoint=Checkpoint(tmp_path, 0), report=stop)
    done = []
    resumed = graph.compute(BOX, threads=2, checkpoint=Checkpoint(tmp_path, 0), report=done.append)
    assert len(done) < 42
    assert (done[0] > 0.2) == (share > 0.2)
    np.testing.assert_equal(resumed, graph.result(BOX))


@pytest.mark.parametrize("name", ["large_box", "medium_box", "small_box"])
def test_nested_boxes_spectra_cant_be_shifted_by_two_percent(graph, name):
    outputs = {"pk": graph.jobs[name].outputs["treepm_pk_cb"]}
    honest = np.ones(outputs["pk"].shape)
    k = outputs["pk"].axes[0].values[:, None]
    assert disagreement({"pk": honest}, {"pk": honest + 0.02 * (k > 1) * (k < 3)}, outputs)
    assert not disagreement({"pk": honest}, {"pk": honest * 1.005}, outputs)


def test_runs_that_differ_by_rounding_agree_though_their_orbits_part(graph):
    other = Graph(MASSIVE)
    other["camb"]["wide_pk_cb"] *= 1 + 1e-6
    one, two = graph.result(BOX), other.result(job("treepm", other.jobs["camb"], **BOX.settings))
    assert np.abs(one["treepm_pk_cb"] / two["treepm_pk_cb"] - 1).max() > 1e-3
    assert disagreement(checked(one), checked(two), BOX.outputs) is None


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("so_counts", lambda counts: counts - 1),
        ("so_counts", lambda counts: counts / 7),
        ("so_counts", lambda counts: counts[::-1]),
        ("halos", lambda rows: np.full((3, 11), 1e308)),
    ],
)
def test_impossible_counts_and_catalogues_are_refused(graph, name, change):
    honest = graph.result(BOX)
    with pytest.raises(BadResultError, match=name):
        decode(encode(honest | {name: change(honest[name])}), BOX.outputs)


def changed(rows, column, change, which=slice(None)):
    rows, place = rows.copy(), list(COLUMNS).index(column)
    rows[which, place] = change(rows[which, place])
    return rows


def checked(arrays, box=BOX):
    return box.check(encode(arrays), MASSIVE)


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("value", [-1e5, 1e20])
def test_one_impossible_value_in_any_column_is_refused(graph, column, value):
    honest = checked(graph.result(BOX))
    with pytest.raises(BadResultError, match="its halos hold a"):
        checked(honest | {"halos": changed(honest["halos"], column, lambda _: value, [7])})


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("halos", lambda rows: rows[:0], "not those that its fof_counts"),
        ("halos", lambda rows: rows[1:], "not those that its fof_counts"),
        ("halos", lambda rows: np.vstack([rows, rows[-1]]), "twice"),
        ("halos", lambda rows: changed(rows, "so_mass", np.negative), "so_mass"),
        ("halos", lambda rows: changed(rows, "fof_mass", lambda mass: 1.01 * mass), "fof_mass"),
        ("so_counts", lambda counts: counts + (counts > 0), "not those that its so_counts"),
        ("twin_fof_counts", lambda counts: 1000 * counts, "more particles than the twin"),
        ("treepm_modes", lambda modes: modes + 0.5, "whole numbers"),
        ("treepm_k", lambda k: 2 * k, "outside the shells"),
    ],
)
def test_a_catalogue_must_fit_the_rest_of_its_result(graph, name, change, message):
    honest = graph.result(BOX)
    with pytest.raises(BadResultError, match=message):
        checked(honest | {name: change(honest[name])})


def test_a_run_may_have_no_halos_only_where_none_can_have_formed(graph):
    honest = graph.result(BOX)
    emptied = {name: 0 * honest[name] for name in ("fof_counts", "so_counts")}
    with pytest.raises(BadResultError, match="no halos at z = 0,"):
        checked(honest | emptied | {"halos": honest["halos"][:0]})

    coarse = job("treepm", BOX.needs[0], particles=16, box=400.0, steps=8)
    empty = checked(graph.result(coarse), coarse)
    assert len(empty["halos"]) == 0
    assert disagreement(empty, empty, coarse.outputs) is None


@pytest.mark.parametrize("column", list(COLUMNS)[1:])
def test_replicas_disagree_if_any_column_is_off_throughout(graph, column):
    honest = graph.result(BOX)
    shift = {"Mpc": 0.2, "km/s": 15}.get(COLUMNS[column])
    forged = changed(honest["halos"], column, lambda old: old + shift if shift else 1.15 * old)
    assert disagreement(honest, honest | {"halos": forged}, BOX.outputs)[0] == "halos"


def test_one_halo_that_gains_a_concentration_disputes_no_replica(graph):
    honest = graph.result(BOX)
    few = changed(honest["halos"], "concentration", lambda old: 0 * old, slice(1, None))
    more = changed(few, "concentration", lambda _: 6.0, [1])
    assert not disagreement(honest | {"halos": few}, honest | {"halos": more}, BOX.outputs)


def test_under_early_dark_energy_it_starts_early_enough_to_match_a_run_of_many_steps(monkeypatch):
    early = {"omega_m": 0.09, "omega_nu": 0.004, "h": 0.8, "w0": -0.3, "wa": 0.13}
    settings = {"particles": 24, "box": 40, "seed": 1, "bend": 0.3, "final_z": 2}

    def power(steps):
        spectra = treepm.simulate(early, *SPECTRUM, **settings, steps=steps).spectra
        return spectra.power[(spectra.k > 0.5) & (spectra.k < 1.5)].mean()

    found = power(15)
    monkeypatch.setattr(TreePm, "a_start", 0.002)
    monkeypatch.setattr(TreePm, "step_offset", 0.01)
    assert found == pytest.approx(power(60), rel=0.008)


def test_shared_phases_are_those_of_every_point_and_own_phases_of_one():
    other = MASSIVE | {"h": 0.6}
    shared, own = TreePmJob(shared_phases=True, realisations=4), TreePmJob()
    assert phases_for(shared, MASSIVE, 0) == phases_for(shared, other, 0)
    assert phases_for(shared, MASSIVE, 0).seed != phases_for(shared, MASSIVE, 2).seed
    assert phases_for(own, MASSIVE, 0).seed != phases_for(own, other, 0).seed


def test_statistics_change_no_other_output_and_must_be_those_of_the_catalogue(graph):
    box = job("treepm", BOX.needs[0], **BOX.settings, halo_statistics=True)
    plain, found = graph.result(BOX), checked(graph.result(box), box)
    for name in plain.keys() - {"halos"}:
        np.testing.assert_array_equal(found[name], plain[name], name)
    assert (found["m500c_counts"] <= found["so_counts"]).all()
    assert (found["so_counts"] <= found["m200m_counts"]).all()
    assert 2 < found["median_concentration"][:, 0].max() < 15
    for name in ("median_concentration", "mean_bias"):
        with pytest.raises(BadResultError, match=f"its {name} is not that of its halos"):
            checked(found | {name: found[name] + 0.01}, box)
    with pytest.raises(BadResultError, match="m200m_mass"):
        checked(found | {"halos": found["halos"] * (1 + 0.001 * (np.arange(14) == 11))}, box)


def test_halos_may_cross_the_boxs_edge_but_not_scatter_or_move_if_heavy(graph):
    honest = graph.result(BOX)
    rows = honest["halos"]

    def agree(one, other):
        return not disagreement(honest | {"halos": one}, honest | {"halos": other}, BOX.outputs)

    assert agree(changed(rows, "x", lambda _: 0.005), changed(rows, "x", lambda _: 31.995))
    signs = np.random.default_rng(0).choice([-1, 1], len(rows))
    assert not agree(rows, changed(rows, "y", lambda y: (y + 0.3 * signs) % 32))
    heaviest = np.argsort(-rows[:, -1])[: len(rows) // 12]
    assert not agree(rows, changed(rows, "z", lambda z: (z + 7) % 32, heaviest))


def test_short_steps_and_level_velocities_fit_the_long_steps_kicks():
    run = TreePm(MASSIVE, TreePmResolution(steps=200), np.zeros(1), Cpu(Threads(1)), HaloFinding())
    steps, keeps = plan_steps(run._growth), synchronising_alphas(run._growth)
    for index in (100, 190):
        halves = [run._subcycler(i, 1).coupling * steps[i].drift / 2 for i in (index - 1, index)]
        assert steps[index].alpha * halves[0] + halves[1] == pytest.approx(steps[index].kick, 0.01)
        assert 1 - keeps[index] == pytest.approx((1 - steps[index].alpha) / 2, rel=0.02)


def test_counts_are_those_of_the_catalogue(graph):
    found = decode(encode(graph.result(BOX)), BOX.outputs)
    sizes, z = (axis.values for axis in BOX.outputs["fof_counts"].axes)
    halos = found["halos"][found["halos"][:, 0] == z[1]]
    assert found["fof_counts"][:, 1].tolist() == [(halos[:, -1] >= n).sum() for n in sizes]
    assert 0 < found["so_counts"][0, 1] <= found["fof_counts"][0, 1]


@pytest.mark.parametrize(
    ("name", "change", "caught"),
    [
        ("fof_counts", lambda counts: counts + (counts > 0), False),
        ("fof_counts", lambda counts: counts + 1, True),
        ("fof_counts", lambda counts: 2 * counts, True),
        ("treepm_pk_cb", lambda power: 1.1 * power, True),
        ("halos", lambda rows: rows[:-3], False),
        ("halos", lambda rows: rows[: len(rows) // 2], True),
        ("halos", lambda rows: rows[:0], True),
        ("halos", lambda rows: -rows, True),
        ("halos", lambda rows: np.random.default_rng(0).permuted(rows, axis=0), True),
        ("halos", lambda rows: rows * (1 + 0.3 * (np.arange(11) == 5)), True),
    ],
)
def test_replicas_may_differ_by_a_few_halos_and_no_more(graph, name, change, caught):
    honest = graph.result(BOX)
    found = disagreement(honest, honest | {name: change(honest[name])}, BOX.outputs)
    assert (found[0] if found else None) == (name if caught else None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mesh": 64}, "mesh"),
        ({"softening": 0}, "softening"),
        ({"linking_length": 0.1}, "share a sphere"),
        ({"steps": 1, "redshifts": [1]}, "raise steps"),
    ],
)
def test_bad_settings_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        treepm.simulate(MASSIVE, *SPECTRUM, **SMALL | change, seed=1)
