"""The chi^2 by which the ready-made emulators' errors are stated, against closed forms."""

import numpy as np
import pytest

from tests.reference import ELL, cosmic_variance_chi2, power_spectrum_chi2

SPECTRA = {"tt": 1000.0 / ELL, "te": 30 * np.cos(ELL / 50) / ELL, "ee": 10.0 / ELL}


def test_an_error_in_the_cmbs_amplitude_counts_once_for_each_mode():
    """T and E each have 2 ell + 1 modes, and each mode adds half the squared error."""
    emulated = {name: 1.001 * values for name, values in SPECTRA.items()}
    assert cosmic_variance_chi2(emulated, SPECTRA) == pytest.approx(1e-6 * (3001**2 - 4))


def test_an_error_in_uncorrelated_te_is_weighed_by_its_cosmic_variance():
    true = SPECTRA | {"te": 0.0 * ELL}
    variance = true["tt"] * true["ee"] / (2 * ELL + 1)
    expected = (SPECTRA["te"] ** 2 / variance).sum()
    assert cosmic_variance_chi2(SPECTRA, true) == pytest.approx(expected)


def test_an_error_in_the_matter_spectrums_amplitude_counts_the_modes_of_a_box():
    side, k_max, k = 1000, 0.2, np.geomspace(0.001, 1, 50)
    squares = (2 * np.pi / side * np.arange(-40, 41)) ** 2
    modes = (sum(np.ix_(squares, squares, squares)) < k_max**2).sum()
    chi2 = power_spectrum_chi2(k, np.full(50, 0.01), side**3, k_max)
    assert chi2 == pytest.approx(modes * 0.01**2 / 2, rel=0.005)
