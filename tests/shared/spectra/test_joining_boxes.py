import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from emuherd.spectra.nesting import BANDS, FinerBox, in_bands, join_boxes

K = BANDS[:, None]


@given(st.floats(-3, 1), st.floats(-0.3, 0.3), st.floats(0.005, 0.02))
def test_bands_keep_any_parabola_in_the_logarithms(slope, bend, fundamental):
    def curve(k):
        return np.exp(slope * np.log(k) + bend * np.log(k) ** 2)

    k = fundamental * np.arange(1, 10 / fundamental)
    np.testing.assert_allclose(in_bands(k, curve(k)), curve(BANDS), rtol=1e-8)


@given(st.integers(0, 999), st.floats(20, 300), st.floats(0.3, 5))
def test_any_positive_spectra_join_to_a_positive_one(seed, side, spacing):
    largest, power, twin = np.exp(np.random.default_rng(seed).normal(0, 2, (3, len(BANDS), 4)))
    assert (join_boxes(largest, [FinerBox(power, twin, side, spacing)], 1 / K) > 0).all()


@given(st.floats(0.5, 1.5))
def test_a_small_boxs_sample_variance_cancels_where_its_twin_reaches(luck):
    truth, softening = 1 + K**2, 1 / (1 + 0.01 * K**2)
    box = FinerBox(luck * truth, luck * truth * softening, side=200, twin_spacing=1)
    ratio = join_boxes(truth * softening, [box], 100 / K) / truth
    np.testing.assert_allclose(ratio[BANDS < 2.5], 1, atol=1e-3)


def test_where_the_twins_lattice_shows_it_leaves_no_ripple():
    """So early, a twin has a dip at its Nyquist frequency, where a larger box has none."""
    smooth, dip = np.ones_like(K), 1 - 0.15 * np.exp(-(np.log(K / 1.3) ** 2) / 0.02)
    box = FinerBox(smooth, dip, side=200, twin_spacing=2.5)
    np.testing.assert_allclose(join_boxes(smooth, [box], 3 / K**2), 1, atol=0.005)


def test_bands_are_the_same_where_a_box_begins_to_be_folded():
    """A coarse run's lattice bends its spectrum just there, and its twin isn't folded."""
    unfolded = np.arange(1, 255) * 0.01
    folded = np.append(unfolded[:127], 3 * unfolded[42:85])
    one, other = (in_bands(k, 1 + (k / 1.6) ** 8) for k in (unfolded, folded))
    np.testing.assert_allclose(one[BANDS < 1.8], other[BANDS < 1.8], rtol=0.003)
