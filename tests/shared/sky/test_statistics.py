"""Transforms and statistics of maps, against healpy and against known fields."""

import healpy
import numpy as np
import pytest
from scipy.stats import norm

from emuherd.sky import statistics
from emuherd.sky.healpix import Sphere


def gaussian_alm(sphere, seed):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, len(sphere.ell)))
    alm = (real + 1j * imaginary) / np.sqrt(2)
    alm[: sphere.lmax + 1] = real[: sphere.lmax + 1]
    return alm


def test_transforms_spectra_and_coarser_maps_are_healpys():
    sphere = Sphere(16, 32)
    alm, other = gaussian_alm(sphere, 1), gaussian_alm(sphere, 2)
    sky_map = sphere.synthesise(alm)
    np.testing.assert_allclose(sky_map, healpy.alm2map(alm, 16), atol=1e-10)
    np.testing.assert_allclose(sphere.analyse(sky_map), alm, atol=1e-3)
    np.testing.assert_allclose(sphere.spectrum(alm, other), healpy.alm2cl(alm, other))
    np.testing.assert_allclose(sphere.coarser(sky_map, 4), healpy.ud_grade(sky_map, 4))


def test_band_powers_undo_the_averaging_over_pixels():
    fine, coarse, edges = Sphere(256, 52), Sphere(32, 52), np.array([10, 30, 45, 52])
    alm = gaussian_alm(fine, 3)
    averaged = coarse.analyse(fine.coarser(fine.synthesise(alm), 32))
    expected = statistics.in_bands(fine.spectrum(alm, alm), edges)
    found = statistics.band_powers(coarse, averaged, averaged, edges)
    np.testing.assert_allclose(found, expected, rtol=0.01)
    assert coarse.pixel_window(np.array(50)) < 0.85


def test_a_gaussian_map_has_gausss_distribution_and_bond_and_efstathious_peaks():
    sphere, fwhm = Sphere(128), 120
    found = statistics.one_point(sphere, gaussian_alm(sphere, 4), fwhm)
    assert abs(found.skewness) < 0.05
    expected = np.diff(norm.cdf(statistics.VALUE_EDGES)) / 0.5
    np.testing.assert_allclose(found.pdf, expected, atol=0.01)
    # Smoothed white noise has 1 / (4 pi sqrt(3) width^2) peaks in a unit of area.
    width = fwhm / 60 / np.sqrt(8 * np.log(2))
    assert found.peaks.sum() * 0.5 == pytest.approx(1 / (4 * np.pi * 3**0.5 * width**2), rel=0.1)
