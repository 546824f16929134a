"""A ready-made emulator's error, as the chi^2 that it would have in a survey.

    python benchmarks/chi_squared.py planck WORK_FOLDER --packages-path DIR [--near-peak CAMPAIGN]
    python benchmarks/chi_squared.py pico WORK_FOLDER --packages-path DIR [--near-peak CAMPAIGN]
    python benchmarks/chi_squared.py mira-titan-linear WORK_FOLDER [--volume 10]
    python benchmarks/chi_squared.py mira-titan-nonlinear PEERS_FOLDER [--volume 10]

The figure is d^T C^-1 d, for the error d and the survey's covariance C. In a linear fit such an
error moves no parameter by more than the root of that, in standard deviations.

WORK_FOLDER keeps fresh CAMB runs, and is shared with ready_made.py. CAMPAIGN is one of the template
`planck` after `refine --holdout N`, whose hold-out has points near Planck's best fit. PEERS_FOLDER
is that of nonlinear_peers.py: there the "error" is the difference from other groups' emulators.
"""

from pathlib import Path

import numpy as np
from fresh_runs import AXES, CMB_CORNERS, cmb_campaigns, holdout_samples, matter_runs, open_results
from harness import argument_parser

import emuherd
from emuherd_coordinator.training.samples import read_training_set
from tests.peers import SPECTRUM_PEERS, PeerTable
from tests.reference import ELL, cosmic_variance_chi2, power_spectrum_chi2

SPECTRA = ("tt", "te", "ee")
FLAT_LCDM = {"omk": 0.0, "r": 0.0, "w": -1.0}
K_MAX = (0.1, 0.3, 1)


class PlikLite:
    """Planck's likelihood of TT, TE and EE from ell = 30, at a calibration of 1."""

    def __init__(self, packages_path):
        from cobaya.likelihoods.planck_2018_highl_plik import TTTEEE_lite_native as plik

        self._likelihood = plik.TTTEEE_lite_native({}, packages_path=packages_path)

    def of_data(self, spectra):
        """The chi^2 of Planck's data against these spectra."""
        return self._likelihood.get_chi_squared(ELL[0], *(spectra[name] for name in SPECTRA))

    def of_error(self, emulated, true):
        """The chi^2 of the error alone. In this second difference the data cancel exactly."""
        mirrored = {name: 2 * true[name] - emulated[name] for name in SPECTRA}
        return (self.of_data(emulated) + self.of_data(mirrored)) / 2 - self.of_data(true)


def print_row(label, cells, form=".2g"):
    print(f"{label:<56}", *(f"{cell:>11{form}}" for cell in cells))


def print_summary(label, chi2):
    """`chi2` has a row for each point."""
    print_row(f"{label}, {len(chi2)} points: median", np.median(chi2, axis=0))
    print_row("    largest", np.max(chi2, axis=0))


def spectra_by_point(samples):
    """The points, and the spectra at each, from samples by observable."""
    rows = zip(*(samples[name].values for name in SPECTRA), strict=True)
    return samples["tt"].points, [dict(zip(SPECTRA, row, strict=True)) for row in rows]


def emulated_spectra(emulator, points):
    varied = emulator.space.varied
    points = [{name: (FLAT_LCDM | point)[name] for name in varied} for point in points]
    return [{name: emulator[name](point) for name in SPECTRA} for point in points]


def near_peak_runs(name, campaign):
    """Default CAMB near the peak; for `planck`, times the learned ratio to boosted CAMB."""
    if name == "pico":
        return spectra_by_point(holdout_samples(campaign, job="camb", near_peak=True))
    fit_inputs = read_training_set(*open_results(campaign)).fit_inputs
    samples = {name: fit_inputs[name].samples for name in SPECTRA}
    return spectra_by_point({n: s.take(s.holdout & s.near_peak) for n, s in samples.items()})


def cmb(emulator, options):
    plik = PlikLite(options.packages_path)

    def compare(label, emulated, true):
        chi2 = [
            [plik.of_error(*pair), *(cosmic_variance_chi2(*pair, ell) for ell in ell_ranges)]
            for pair in zip(emulated, true, strict=True)
        ]
        print_summary(label, chi2)

    ell_ranges = (ELL >= 30, ELL < 30)
    print_row("Chi^2 of the error; an ideal survey's by ell", ["plik-lite", "30-3000", "2-29"], "")
    campaigns = cmb_campaigns(options.name, emulator.space, options.folder)
    for place, campaign in campaigns.items():
        points, true = spectra_by_point(holdout_samples(campaign))
        compare(place.capitalize(), emulated_spectra(emulator, points), true)
        if (options.name, place) == ("planck", "inside"):
            all_points, default = spectra_by_point(holdout_samples(campaign, job="camb"))
            paired = [default[all_points.index(point)] for point in points]
            compare("Default CAMB against boosted CAMB", paired, true)
    if options.near_peak:
        points, true = near_peak_runs(options.name, options.near_peak)
        emulated = emulated_spectra(emulator, points)
        compare("Near the peak", emulated, true)
        changes = [plik.of_data(a) - plik.of_data(b) for a, b in zip(emulated, true, strict=True)]
        print(
            f"There, the chi^2 of Planck's data is off by {np.mean(changes):+.2g} on average, with "
            f"a standard deviation of {np.std(changes):.2g}, and by {np.abs(changes).max():.2g} "
            "at most."
        )


def chi2_by_k_max(k, errors, volume):
    """From relative errors as (point, k). Points that lack a value in some range are left out."""
    chi2 = np.array(
        [[power_spectrum_chi2(k, row, volume * 1e9, k_max) for k_max in K_MAX] for row in errors]
    )
    return chi2[np.isfinite(chi2).all(axis=1)]


def linear(emulator, options):
    k, z = AXES["k"], AXES["z"]
    for place, (points, values) in matter_runs(emulator.space, options.folder).items():
        emulated = np.array([emulator["linear_pk"](point, k=k, z=z) for point in points])
        errors = emulated / values["linear_pk"] - 1
        for index in (0, 4, 7):
            chi2 = chi2_by_k_max(k, errors[..., index], options.volume)
            print_summary(f"{place.capitalize()}, z = {z[index]:g}", chi2)


def nonlinear(emulator, options):
    table, pk = PeerTable.read(options.folder / "nonlinear_pk.csv", "k"), emulator["nonlinear_pk"]
    power, median = table.evaluate(pk), table.median()
    differences = {
        "emuherd": power / median - 1,
        "emuherd's own std": table.evaluate(pk.std) / power,
        "HMcode": table.columns["hmcode2020"] / median - 1,
    }
    for name in SPECTRUM_PEERS:
        others = table.median([peer for peer in SPECTRUM_PEERS if peer != name])
        differences[f"{name} against the rest"] = table.columns[name] / others - 1
    for index, z in enumerate(table.z):
        for name, values in differences.items():
            chi2 = chi2_by_k_max(table.nodes, values[..., index], options.volume)
            if len(chi2):
                print_summary(f"z = {z:g}, {name}", chi2)


def main():
    matter = {"mira-titan-linear": linear, "mira-titan-nonlinear": nonlinear}
    parser = argument_parser(__doc__)
    parser.add_argument("name", choices=[*CMB_CORNERS, *matter])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--packages-path", help="Cobaya's folder, with plik-lite's data")
    parser.add_argument("--near-peak", type=Path, metavar="CAMPAIGN")
    parser.add_argument("--volume", type=float, default=10, help="the survey's, in Gpc^3")
    parser.add_argument("--emulator", type=Path, help="a file to test in the ready-made's place")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    emulator = emuherd.load(options.emulator or options.name)
    if options.name in matter:
        print_row(f"Chi^2 of the error in {options.volume:g} Gpc^3, up to k in 1/Mpc", K_MAX, "g")
        matter[options.name](emulator, options)
    else:
        cmb(emulator, options)


if __name__ == "__main__":
    main()
