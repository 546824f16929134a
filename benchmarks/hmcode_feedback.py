"""`hmcode-feedback` against fresh CAMB runs: over its box, and as chi^2 over a shear posterior.

python benchmarks/hmcode_feedback.py [--points 1000] [--shear YAML] [--emulator FILE]

YAML is a shear analysis for `camb`, whose data COBAYA_PACKAGES_PATH names. Its samples come from a
short chain on the emulator, which covers the posterior but has not converged.
"""

from pathlib import Path

from harness import argument_parser, verdict

# isort: split
import cobaya
import numpy as np

import emuherd
from emuherd_coordinator.inference.cobaya_calls import THEORY, calling_cobaya, open_model, read_yaml
from tests.reference import feedback_spectra

K, Z = np.geomspace(1e-4, 50, 150), np.linspace(0, 4, 9)


def over_the_box(emulator, count):
    points = emulator.space.sample(count, seed=2027)
    truths = [feedback_spectra(point, K, Z) for point in points]
    for name in ("linear_pk", "nonlinear_pk"):
        predictor, true = emulator[name], np.array([truth[name] for truth in truths])
        errors = np.array([predictor(point, k=K, z=Z) for point in points]) - true
        stds = np.array([predictor.std(point, k=K, z=Z) for point in points])
        percent = 100 * np.abs(errors / true)
        print(
            f"{name}: rms {np.sqrt((percent[:, K <= 10] ** 2).mean()):.3f}%, "
            f"largest {percent[:, K <= 10].max():.2f}%, "
            f"99% beyond k = 10 under {np.percentile(percent[:, K > 10], 99):.2f}%, "
            f"within two std {(np.abs(errors) < 2 * stds).mean():.0%}"
        )
        worst = np.sort(percent[:, K <= 10].max(axis=(1, 2)))
        print(f"Points' largest errors: median {np.median(worst):.2f}%, last {worst[-5:].round(1)}")
        far = percent > 10
        print(f"Errors over 10% are within {np.abs(errors / stds)[far].max(initial=0):.1f} std")
        most = np.percentile(percent[:, K <= 10], 99)
        verdict(f"{name}: 99% of errors to k = 10 are under", f"{most:.2f}%", "1%", most < 1)


def over_the_posterior(source, analysis, count=30):
    info = read_yaml(analysis)
    emulated = info | {"theory": {THEORY: info["theory"]["camb"] | {"emulator": source}}}
    short = {"max_samples": 2500, "seed": 1, "learn_proposal_Rminus1_max": 1e4}
    short |= {"learn_every": "10d", "oversample_power": 0}
    with calling_cobaya():
        _, sampler = cobaya.run(emulated | {"sampler": {"mcmc": short}}, output=False)
    models, chain = (open_model(emulated), open_model(info)), sampler.samples(skip_samples=0.3).data
    samples = chain.sample(count, weights="weight", replace=True, random_state=1)
    samples = samples[list(models[0].parameterization.sampled_params())]
    print(samples.iloc[:, :6].describe().loc[["min", "max"]])
    samples = samples.to_dict("records")
    errors = [2 * (models[0].logpost(sample) - models[1].logpost(sample)) for sample in samples]
    print(f"chi^2 errs by {np.sqrt(np.mean(np.square(errors))):.3f} rms")
    worst = np.abs(errors).max()
    verdict(f"The largest error of chi^2 at {count} samples", f"{worst:.3f}", "0.3", worst < 0.3)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--points", type=int, default=1000)
    parser.add_argument("--shear", type=Path, metavar="YAML")
    parser.add_argument("--emulator", default="hmcode-feedback")
    options = parser.parse_args()
    over_the_box(emuherd.load(options.emulator), options.points)
    if options.shear:
        over_the_posterior(options.emulator, options.shear)


if __name__ == "__main__":
    main()
