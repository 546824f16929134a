"""The ready-made `mira-titan-nonlinear` against other groups' emulators, which it never saw.

`benchmarks/nonlinear_peers.py` prints the whole comparison.
"""

import numpy as np
import pytest

import emuherd
from tests.peers import PeerTable, rms, start_exponent

pytestmark = pytest.mark.needs("data")
EMULATOR = emuherd.load("mira-titan-nonlinear")


@pytest.fixture
def spectra(data):
    return PeerTable.read(data / "peers" / "nonlinear_pk.csv", "k")


@pytest.fixture
def counts(data):
    return PeerTable.read(data / "peers" / "mass_function.csv", "mass")


def test_its_spectrum_is_nearer_the_peers_than_hmcode_and_cosmicemu_are(spectra):
    median = spectra.median()
    ours = np.log(spectra.evaluate(EMULATOR["nonlinear_pk"]) / median)
    early = rms(spectra.within(ours, z=[0, 0.5, 1]))
    assert early < 0.011
    for name in ("hmcode2020", "cosmicemu"):
        theirs = np.log(spectra.columns[name] / median)
        assert early < 0.6 * rms(spectra.within(theirs, z=[0, 0.5, 1]))
    assert rms(spectra.within(ours, z=2)) < 0.025
    assert np.abs(ours).max() < 0.085


def test_up_to_z_1_its_std_holds_the_peers_on_nonlinear_scales(spectra):
    pk = EMULATOR["nonlinear_pk"]
    pulls = (spectra.evaluate(pk) - spectra.median()) / spectra.evaluate(pk.std)
    assert (np.abs(spectra.within(pulls, 0.1, z=[0, 0.5, 1])) < 2).mean() > 0.95


def test_it_responds_to_neutrinos_as_the_peers_do_and_cosmicemu_as_a_weighted_start(spectra):
    for power, expected in (
        (spectra.evaluate(EMULATOR["nonlinear_pk"]), 0),
        (spectra.columns["cosmicemu"], 1),
    ):
        exponent, error = start_exponent(spectra, EMULATOR, power, spectra.median())
        assert exponent == pytest.approx(expected, abs=0.25)
        assert error < 0.15


def test_its_counts_are_near_the_peers(counts):
    off = np.log(counts.evaluate(EMULATOR["so_mass_function"]) / counts.columns["csst_m200c"])
    assert rms(counts.within(off, 1e13, 2e14)) < 0.04
    assert rms(counts.within(off, z=0)) < 0.05
    assert rms(off) < 0.1
