"""Whole skies, against Limber's and Ostriker and Vishniac's integrals."""

from functools import cache

import healpy
import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st

from emuherd.errors import InputError
from emuherd.jobs.sky.settings import SkySettings
from emuherd.sky.healpix import Sphere
from emuherd.sky.statistics import band_powers, in_bands
from emuherd_worker.lightcone.lensing import Lensing, shear_of
from emuherd_worker.sky import Sky, folder, sky, universe
from tests import gpus
from tests.reference import FIDUCIAL
from tests.sky_layer import in_band, layer_spectra
from tests.sky_theory import SkyTheory

pytestmark = pytest.mark.xdist_group("sky")

HEAVY = FIDUCIAL | {"omega_nu": 0.01, "w0": -0.8, "wa": -0.5}
FIDUCIAL_THEORY = SkyTheory(FIDUCIAL)
HOD = {"log_mmin": 13.6, "sigma_logm": 0.3, "log_m1": 14.3, "alpha": 1, "kappa": 1}


@cache
def linear_spectra(point):
    return universe.run_camb(dict(point), 8, 1)


@pytest.fixture(autouse=True)
def one_camb_run(monkeypatch):
    """All skies of a universe share one real run of CAMB."""
    monkeypatch.setattr(sky, "run_camb", lambda cosmo, *_: linear_spectra(tuple(cosmo.items())))


def over_theory(one, other, theory, edges):
    sphere, edges = Sphere.of(one), np.array(edges)
    found = band_powers(sphere, sphere.analyse(one), sphere.analyse(other), edges)
    return found / in_bands(theory(np.arange(edges[-1], dtype=float)), edges)


def test_with_heavy_neutrinos_two_bins_have_limbers_spectra_and_the_ksz_effect_its_own():
    shells, planned, theory = [], Sky(HEAVY, nside=64, sources=[0.6, 1]), SkyTheory(HEAVY)
    maps = planned.simulate(on_shell=shells.append)
    (near, far), edges = maps.kappa, [30, 70, 102]
    for pair, sources in ((far, far), (1, 1)), ((near, far), (0.6, 1)), ((near, near), (0.6, 0.6)):
        ratios = over_theory(*pair, lambda ell, z=sources: theory.convergence(ell, *z), edges)
        np.testing.assert_allclose(ratios, 1, atol=0.07)

    radii = [shells[0].far, *(shell.near for shell in shells)]
    assert radii[:-1] == pytest.approx([shell.far for shell in shells])
    assert (radii[0], radii[-1]) == (pytest.approx(theory.distance(1), rel=1e-3), 0)
    volumes = -np.diff(np.power(radii, 3))
    assert abs(np.average([shell.density.mean() for shell in shells], weights=volumes)) < 2e-3

    boxes = [box | {"near": box["near"] or box["far"] / 4} for box in planned.boxes]
    ratio = over_theory(maps.ksz, maps.ksz, lambda ell: theory.ksz(ell, boxes, True), [50, 102])
    assert 0.9 < ratio < 1.45  # At this nside, shot noise adds about a fifth.
    # A shell that recedes cools the CMB.
    assert (
        np.corrcoef(maps.ksz, sum(shell.momentum * (shell.far - shell.near) for shell in shells))[
            0, 1
        ]
        < 0
    )


def test_a_fine_layer_has_steps_enough_for_the_orbits_in_its_halos():
    own, finer = (layer_spectra(FIDUCIAL_THEORY, 48, 0.6, 0, more) for more in (1, 3))
    assert in_band(own, 1.5) == pytest.approx(in_band(finer, 1.5), rel=0.02)


def test_the_shear_is_tangential_around_a_lens_and_has_no_b_modes():
    nside = 32
    colatitude, longitude = healpy.pix2ang(nside, np.arange(12 * nside**2))
    south, east = colatitude - np.pi / 2, longitude - np.pi
    kappa = np.exp(-(south**2 + east**2) / (2 * 0.06**2))
    gamma = shear_of(kappa, 1)
    radius, angle = np.hypot(south, east), np.arctan2(east, south)
    ring = (radius > 0.2) & (radius < 0.25)
    tangential = -((gamma[0] + 1j * gamma[1]) * np.exp(-2j * angle))[ring]
    np.testing.assert_allclose(tangential, 2 * 0.06**2 / radius[ring] ** 2, rtol=0.1)
    # With axes along rising right ascension and declination, the reference reverses both.
    along_sky = -((-gamma[0] - 1j * gamma[1]) * np.exp(-2j * np.arctan2(-south, east)))[ring]
    np.testing.assert_allclose(along_sky, tangential)
    _, ee, bb, *_ = healpy.anafast([kappa, *gamma], lmax=2 * nside)
    assert bb.sum() < 1e-6 * ee.sum()


def test_a_distribution_of_sources_is_the_mean_of_its_planes_in_any_normalisation():
    z, distance = np.linspace(0.2, 1.4, 9), np.linspace(10, 4000, 20)
    n_of_z = np.exp(-(((z - 0.7) / 0.2) ** 2)) - 0.003  # Measured ones dip below 0.
    spread = SkySettings(sources=z.tolist(), n_of_z=[n_of_z.tolist(), (1e300 * n_of_z).tolist()])
    fine = np.linspace(0.2, 1.4, 241)
    planes = [Lensing(SkySettings(sources=own), FIDUCIAL).kernel(distance)[0] for own in fine]
    expected = np.average(planes, axis=0, weights=np.interp(fine, z, n_of_z))
    np.testing.assert_allclose(
        Lensing(spread, FIDUCIAL).kernel(distance), [expected] * 2, 0.01, 1e-9
    )


def test_shape_noise_has_its_variance_and_leaves_the_signal_alone():
    clean = Sky(FIDUCIAL, nside=16, sources=[0.4, 0.4]).simulate()
    noisy = Sky(
        FIDUCIAL, nside=16, sources=[0.4, 0.4], shape_noise=0.3, source_density=[1, 4]
    ).simulate()
    area = healpy.nside2pixarea(16, degrees=True) * 3600
    noise = noisy.shear - clean.shear
    np.testing.assert_allclose(noise.std(axis=(1, 2)), 0.3 / np.sqrt([area, 4 * area]), rtol=0.04)
    assert abs(np.corrcoef(noise[0, 0], noise[1, 0])[0, 1]) < 0.06
    in_kappa = healpy.anafast(noisy.kappa[0] - clean.kappa[0])[8:32].mean()
    assert in_kappa == pytest.approx(0.09 / (60 * np.degrees(1)) ** 2, rel=0.15)


def test_threads_change_no_bit_a_gpu_little_and_the_seed_all():
    planned = Sky(FIDUCIAL, nside=16, sources=0.4)
    expected, threaded = planned.simulate(), planned.simulate(threads=3)
    with gpus.as_the_gpu():
        on_gpu = planned.simulate(device="cuda")
    other = Sky(FIDUCIAL, nside=16, sources=0.4, seed=2).simulate()
    for name in ("kappa", "ksz"):
        own = getattr(expected, name)
        assert (getattr(threaded, name) == own).all()
        assert (getattr(on_gpu, name) - own).std() < 0.03 * own.std()
        assert (getattr(other, name) - own).std() > own.std()


def test_galaxies_trace_the_cones_matter_and_a_stopped_sky_ends_as_an_unbroken_one(
    tmp_path, monkeypatch
):
    planned = Sky(FIDUCIAL, nside=32, sources=0.3, galaxies=HOD | {"z": 0.14, "particles": 48})
    shells = []
    whole = planned.simulate(on_shell=shells.append)
    galaxies = whole.galaxies
    shell = max((s for s in shells if s.z_far < 0.1401), key=lambda s: s.far**3 - s.near**3)
    inside = galaxies[(galaxies["z_true"] >= shell.z_near) & (galaxies["z_true"] < shell.z_far)]
    counts = np.bincount(healpy.ang2pix(8, inside["ra"], inside["dec"], lonlat=True), minlength=768)
    assert np.corrcoef(counts, healpy.ud_grade(shell.density, 8))[0, 1] > 0.6
    speeds = 299792 * (inside["z_observed"] - inside["z_true"]) / (1 + inside["z_true"])
    flow = shell.momentum[healpy.ang2pix(32, inside["ra"], inside["dec"], lonlat=True)]
    assert 200 < speeds.std() < 600
    assert np.corrcoef(speeds, flow)[0, 1] > 0.2
    assert np.mean(galaxies["z_true"] < 0.07) == pytest.approx(0.13, abs=0.02)
    assert 0.7 < galaxies["is_central"].mean() < 0.98

    monkeypatch.setattr(folder, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("emuherd_worker.jobs.checkpoint._MAX_GAP_SECONDS", 0)
    for stop in (0.1, 0.95):  # In a layer, and between the galaxies' outputs.

        def interrupt(fraction, stop=stop):
            assert stop < 0.5 or fraction > 0.1
            if fraction > stop:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            planned.write(tmp_path, report=interrupt)
    with pytest.raises(InputError, match="unfinished sky with other settings"):
        Sky(FIDUCIAL, nside=32, sources=0.3).write(tmp_path)
    planned.write(tmp_path)
    assert (healpy.read_map(tmp_path / "kappa.fits") == whole.kappa[0]).all()
    assert (healpy.read_map(tmp_path / "ksz.fits") == whole.ksz).all()
    stored = fits.getdata(tmp_path / "galaxies.fits")
    assert all((stored[name.upper()] == galaxies[name]).all() for name in galaxies.dtype.names)
    with pytest.raises(InputError, match="as a finished sky does"):
        planned.write(tmp_path)


@given(
    st.sampled_from([16, 64, 256, 1024, 4096]),
    st.lists(st.floats(0.1, 4), min_size=1, max_size=3),
    st.none() | st.floats(0.05, 0.8),
)
def test_the_layers_fill_the_cone_and_galaxies_share_their_box(nside, sources, z):
    planned = Sky(FIDUCIAL, nside=nside, sources=sources, galaxies=z and HOD | {"z": z})
    radii = [(box["far"], box["near"]) for box in planned.boxes]
    assert [far for far, _ in radii[1:]] + [0] == [near for _, near in radii]
    assert all(far > near for far, near in radii)
    distances = FIDUCIAL_THEORY.distance([max(sources), z or 0])
    assert radii[0][0] == pytest.approx(max(distances), rel=1e-3)
    assert len({box["box"] for box in planned.boxes if box["near"] < 0.999 * distances[1]}) <= 1
    assert min(box["box"] for box in planned.boxes) > 140
    assert max(box["box"] / box["particles"] for box in planned.boxes) < 21
    assert all(own.ell_min < own.ell_max <= 2 * nside for own in planned.accuracy if own)
    assert planned.megabytes < 8000 or nside > 1024


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cosmo": FIDUCIAL | {"omega_m": 0.3}}, "looks like Omega_m"),
        ({"cosmo": FIDUCIAL | {"omega_b": 0.049}}, "looks like Omega_b"),
        ({"cosmo": FIDUCIAL | {"H0": 70}}, "convert it to h"),
        ({"cosmo": {"h": 0.7}}, "No value for omega_m, omega_b, sigma8, ns"),
        ({"cosmo": FIDUCIAL | {"wa": 1.5}}, "w0 \\+ wa <= 0"),
        ({"nside": 100}, "power of 2"),
        ({"sources": 1100}, "from z = 0.1 to 4"),
        ({"sources": "far"}, "'sources'"),
        ({"sources": [0, 1], "n_of_z": [1, 2, 3]}, "a value at each"),
        ({"sources": [0, 1], "n_of_z": [0, 0]}, "0 everywhere"),
        ({"sources": [0, 1, 2], "n_of_z": [0, 1, -0.1]}, "of bin 1's n\\(z\\) is negative"),
        ({"shape_noise": 0.3}, "needs both"),
        ({"ell_max": 500}, "twice nside"),
        ({"galaxies": {"z": 0.5}}, "log_mmin' is missing"),
        ({"galaxies": HOD | {"z": 2, "log_mmin": 11}}, "would repeat"),
    ],
)
def test_a_mistake_is_refused_before_any_work(changes, message):
    with pytest.raises(InputError, match=message):
        Sky(**{"cosmo": FIDUCIAL, "nside": 64, "sources": 1} | changes)
