"""A CMB campaign's hold-out errors, beside Pico's method on the same runs; and its training time.

python benchmarks/cmb_accuracy.py CAMPAIGN [--plot FILE] [--train]

CAMPAIGN is a computed `planck` or `pico`, as docs/validation/cmb.md makes them. Pico's method is
plain least squares on the spectra, at the order that does best on the hold-out, which flatters it.
"""

import time
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from harness import argument_parser, verdict
from matplotlib.figure import Figure

import emuherd
from emuherd.numerics.points import as_batch
from emuherd_coordinator.inference.likelihood import CampaignLikelihood
from emuherd_coordinator.results.snapshot import take_snapshot
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.pruning import prune
from emuherd_coordinator.training.samples import read_training_set
from tests.programs import Programs
from tests.reference import ELL

SPECTRA = ("tt", "te", "ee", "bb")
BACKGROUND = ("hubble", "comoving_distance", "angular_diameter_distance", "rdrag")
HIGH_ELL = ELL >= 30


def percent_errors(predicted, samples):
    scales = np.where(samples.error_scales == 0, 1, samples.error_scales)
    return 100 * np.abs(predicted - samples.values) / scales


def emulator_errors(emulator, samples):
    """In percent of the error scale, with a row for each sample."""
    return percent_errors(
        np.array([emulator[samples.observable.name](p) for p in samples.points]), samples
    )


def plain_polynomial_errors(space, training, test):
    """The errors at `test` of least squares on `training`, at the order that does best."""
    x, x_test = (
        np.array([space.to_unit(p) for p in samples.points]) - 0.5 for samples in (training, test)
    )
    terms, errors_by_order = [()], []
    for order in range(1, 7):
        terms += combinations_with_replacement(range(x.shape[1]), order)
        if len(terms) < len(x):
            design, at = (np.array([u[:, t].prod(axis=1) for t in terms]).T for u in (x, x_test))
            errors_by_order.append(
                percent_errors(at @ np.linalg.lstsq(design, training.values)[0], test)
            )
    return min(errors_by_order, key=np.mean)


def spectra_table(emulator, fit_inputs, near, panels):
    print(f"\n{'Near the peak' if near else 'Over the box'}, in % of the cosmic std")
    print(f"{'':<22}{'mean':>9}{'99%':>9}{'ell<30 mean':>13}{'99%':>9}{'ells with 99% < 5':>20}")
    found = {}
    for name, panel in zip(SPECTRA, panels, strict=True):
        samples = fit_inputs[name].samples.take(fit_inputs[name].samples.near_peak == near)
        training, test = samples.take(~samples.holdout), samples.take(samples.holdout)
        found[name] = emulator_errors(emulator, test)
        peer = plain_polynomial_errors(emulator.space, training, test)
        for label, errors in (
            (f"{name}, {len(test.names)} points", found[name]),
            ("  Pico's method", peer),
        ):
            high, low = errors[:, HIGH_ELL], errors[:, ~HIGH_ELL]
            good = (np.quantile(high, 0.99, axis=0) < 5).mean()
            print(
                f"{label:<22}{high.mean():>9.3f}{np.quantile(high, 0.99):>9.2f}"
                f"{low.mean():>13.3f}{np.quantile(low, 0.99):>9.2f}{good:>20.0%}"
            )
        panel.plot(ELL, np.quantile(found[name], 0.99, axis=0), "C1", lw=0.7, label="99%")
        panel.plot(ELL, found[name].mean(axis=0), "C0", lw=0.7, label="mean")
        panel.plot(ELL, peer.mean(axis=0), "0.6", lw=0.7, label="Pico's method, mean")
        panel.set_xscale("function", functions=(np.sqrt, np.square))
        panel.set(xticks=[2, 30, 200, 1000, 3000], xlim=(2, 3000), yscale="log")
        panel.set_title(f"{name.upper()}, {'near the peak' if near else 'over the box'}", size=10)
    return found


def at_most(what, figure, limit):
    verdict(what, f"{figure:.2g}", f"{limit:g}", figure <= limit)


def likelihood_figures(folder, emulator, samples):
    test, likelihood = samples.take(samples.holdout), CampaignLikelihood(folder, emulator)

    def direct(point):
        try:
            return emulator["loglike"](point)
        except emuherd.ParameterError:
            return np.inf

    found = {}
    spectra, fitted = likelihood.emulated(as_batch(test.points)), list(map(direct, test.points))
    for way, loglikes in (("through spectra", spectra), ("directly", fitted)):
        misses = np.abs(loglikes - test.values)
        found[way] = [100 * (misses <= limit).mean() for limit in (0.25, 0.1)]
        print(
            f"ln L {way}, {len(misses)} points: {found[way][0]:.1f}% within 0.25, "
            f"{found[way][1]:.1f}% within 0.1, median {np.median(misses):.2g}"
        )
    return found


def planck_targets(emulator, fit_inputs, box, loglike):
    for name, errors in box.items():
        at_most(f"{name}: mean", errors[:, HIGH_ELL].mean(), 0.1)
        at_most(f"{name}: 99% under", np.quantile(errors[:, HIGH_ELL], 0.99), 1)
        correction = fit_inputs[name].correction
        emulated = emulator_errors(emulator, correction.costly).mean()
        default = percent_errors(correction.cheap_values, correction.costly).mean()
        what = f"{name}: {emulated:.2g} from boosted runs; default CAMB, {default:.2g}"
        verdict(what, f"{default / emulated:.1f} times", "3 times", default >= 3 * emulated)
    at_most("ee below ell = 30: 99% under", np.quantile(box["ee"][:, ~HIGH_ELL], 0.99), 10)
    for name in (*BACKGROUND, "pp"):
        largest = emulator_errors(emulator, fit_inputs[name].correction.costly).max()
        at_most(
            f"{name}: largest against boosted runs, in %", largest, 0.1 if name == "pp" else 0.003
        )
    for way, limit, place, share in (
        ("through spectra", 0.25, 0, 99.5),
        ("directly", 0.25, 0, 99.5),
        ("through spectra", 0.1, 1, 99),
    ):
        within = loglike[way][place]
        verdict(f"ln L {way} within {limit}", f"{within:.1f}%", f"{share}%", within >= share)


def pico_targets(box, peak):
    for name in SPECTRA:
        at_most(f"{name} near the peak: mean", peak[name][:, HIGH_ELL].mean(), 0.5)
        at_most(f"{name} near the peak: 99% under", np.quantile(peak[name][:, HIGH_ELL], 0.99), 4)
        by_ell = np.quantile(box[name], 0.99, axis=0)
        good = (by_ell < 5).mean()
        verdict(f"{name} over the box: ells with 99% under 5", f"{good:.1%}", "90%", good >= 0.9)
        worst = f"{name} over the box: 99% under, at the worst ell, {by_ell.argmax() + 2}"
        at_most(worst, by_ell.max(), 50)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("campaign", type=Path)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--train", action="store_true", help="Train first, and time that.")
    options = parser.parse_args()
    if options.train:
        started = time.perf_counter()
        Programs(options.campaign).emuherd("train", options.campaign, "--adopt", timeout=3600)
        seconds = time.perf_counter() - started
        verdict("Training, with results.h5 and a report", f"{seconds:.0f} s", "60 s", seconds < 60)
    folder, emulator = Folder(options.campaign), emuherd.load(options.campaign)
    training_set = read_training_set(folder, take_snapshot(folder))
    prune(folder, training_set)
    fit_inputs = training_set.fit_inputs
    print("Trained on", emulator.provenance["design"]["points_by_origin"])

    figure = Figure(figsize=(13, 5.5), layout="constrained")
    panels = figure.subplots(2, 4, sharex=True, sharey=True)
    box, peak = (spectra_table(emulator, fit_inputs, bool(n), panels[n]) for n in (0, 1))
    panels[0, 0].legend(fontsize=8, frameon=False)
    figure.supxlabel("ell")
    figure.supylabel("error, in % of the cosmic standard deviation", size=10)
    if options.plot:
        figure.savefig(options.plot, dpi=80)
    print("\nThe learning curve over the box, as models: mean, 99%")
    for name in SPECTRA:
        tiers = emulator.provenance["validation"][name]["by_tier"]
        print(name, *(f"{t['models']}: {t['mean']:.2g}, {t['p99']:.2g};" for t in tiers))
    loglike = likelihood_figures(folder, emulator, fit_inputs["loglike"].samples)

    print()
    if fit_inputs["tt"].correction:
        planck_targets(emulator, fit_inputs, box, loglike)
    else:
        pico_targets(box, peak)
    transfer = fit_inputs["transfer"].samples
    errors = emulator_errors(emulator, transfer.take(transfer.holdout & transfer.near_peak))
    at_most("transfer near the peak: mean, in %", errors.mean(), 0.02)
    at_most("transfer near the peak: 99% under", np.quantile(errors, 0.99), 0.25)


if __name__ == "__main__":
    main()
