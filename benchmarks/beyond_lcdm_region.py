"""How far today's posteriors lie from the edges of `beyond-lcdm`, in standard deviations.

pip install candl-like
python benchmarks/beyond_lcdm_region.py --packages-path DIR

Each posterior is a Gaussian with the curvature of its peak, which Newton's method finds on the
emulator. mnu is 0.06 eV, as its peak is at 0, and the calibrations are 1. The rest is free.
"""

from itertools import product
from pathlib import Path

from harness import argument_parser, verdict

# isort: split
import numpy as np
from beyond_lcdm import analysis

import emuherd
from emuherd_coordinator.inference.cobaya_calls import THEORY, open_model

#: Where the search starts, and the step of its finite differences.
START = {
    "ombh2": (0.0224, 2e-5),
    "omch2": (0.119, 2e-4),
    "theta_MC_100": (1.041, 4e-5),
    "tau": (0.056, 5e-4),
    "logA": (3.045, 1e-3),
    "ns": (0.967, 1e-3),
    "w": (-0.6, 0.01),
    "wa": (-1.2, 0.03),
    "nnu": (3.044, 0.01),
}
PLANCK = ("planck_2018_highl_plik.TTTEEE_lite_native", "planck_2018_lensing.native")


def gradient(function, x, steps):
    return np.array([function(x + d) - function(x - d) for d in np.diag(steps)]).T / (2 * steps)


def gaussian_at_peak(chi_squared):
    """Return the peak and the covariance."""
    x, steps = np.array(list(START.values())).T
    for _ in range(30):
        hessian = gradient(lambda y: gradient(chi_squared, y, steps), x, steps)
        move = -np.linalg.solve(hessian, gradient(chi_squared, x, steps))
        if (distance := move @ hessian @ move / 2) < 0.01:
            assert distance > 0
            return x, 2 * np.linalg.inv(hessian)
        x = x + move / max(1, np.sqrt(distance) / 4)
    raise AssertionError("The search found no peak.")


def margins(emulator, info):
    """Each bounded quantity's distance from its nearer edge."""
    model = open_model(info)

    def point(x):
        return dict(zip(START, x, strict=True)) | {"mnu": 0.06}

    def bounded(x):
        at = point(x)
        return np.array([*x, emulator["H0"](at), at["w"] + at["wa"], at["w"] + 0.8 * at["wa"]])

    edges = {name: emulator.space.varied[name].range for name in START}
    edges |= {"H0": (50, 90), "w + wa": (-np.inf, 0), "w + 0.8 wa": (-np.inf, -0.39)}
    peak, covariance = gaussian_at_peak(lambda x: -2 * model.logpost(point(x)))
    slopes = gradient(bounded, peak, np.array(list(START.values()))[:, 1])
    spreads = np.sqrt(np.diag(slopes @ covariance @ slopes.T))
    return {
        name: min(value - low, high - value) / spread
        for (name, (low, high)), value, spread in zip(
            edges.items(), bounded(peak), spreads, strict=True
        )
    }


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--packages-path", type=Path, required=True)
    packages, emulator = parser.parse_args().packages_path.resolve(), emuherd.load("beyond-lcdm")
    for cmb, supernovae in product(("Planck", "ACT"), (True, False)):
        info = analysis(emulator.space, packages, 3)
        info["theory"] = {THEORY: info["theory"]["camb"] | {"emulator": "beyond-lcdm"}}
        for name in [*(["act"] if cmb == "Planck" else PLANCK), *["sn.union3"] * (not supernovae)]:
            del info["likelihood"][name]
        for name in ["A_act", "P_act"] if cmb == "Planck" else ["A_planck"]:
            del info["params"][name]
        nearest = sorted(margins(emulator, info).items(), key=lambda pair: pair[1])
        print(", ".join(f"{name} {margin:.1f}" for name, margin in nearest))
        data = f"{cmb} and DESI, {'with' if supernovae else 'without'} Union3"
        verdict(data, "{} {:.1f}".format(*nearest[0]), "4", nearest[0][1] >= 4)


if __name__ == "__main__":
    main()
