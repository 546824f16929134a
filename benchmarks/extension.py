"""An emulator's extension against CAMB, beside the power law that is usual for it.

python benchmarks/extension.py [--random 12] [--seed 2027]

The nonlinear spectrum has no truth out there, so HMcode stands in, scaled to meet it at its ends.
"""

import numpy as np
from harness import argument_parser

import emuherd
from tests.reference import Universe

Z = np.array([0, 1, 2.02, 3, 5, 10])
PLACES = {
    "linear_pk": [(1e-4, 0), (30, 0), (100, 0), (0.1, 3), (0.1, 10)],
    "nonlinear_pk": [(10, 0), (30, 0), (10, 1), (1, 3), (1, 5), (5, 3)],
}


def power_law(predictor, point, k, z):
    """A power law in k and 1 + z through the last two nodes; and the nearest stored k and z."""
    ks, zs = predictor.axes.values()
    near_k, near_z = np.clip(k, ks[0], ks[-1]), min(z, zs[-1])
    ends = ks[:2] if k < ks[0] else ks[-2:]
    along_k = np.diff(np.log(predictor(point, k=ends, z=near_z))) / np.diff(np.log(ends))
    along_z = np.diff(np.log(predictor(point, k=near_k, z=zs[-2:]))) / np.diff(np.log1p(zs[-2:]))
    edge = predictor(point, k=near_k, z=near_z)
    return (
        (edge * (k / near_k) ** along_k * ((1 + z) / (1 + near_z)) ** along_z).item(),
        near_k,
        near_z,
    )


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--random", type=int, default=12)
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    plain = emuherd.load("mira-titan-nonlinear")
    extended, errors = plain.extended(), {}
    for point in plain.space.sample(arguments.random, arguments.seed):
        universe = Universe(point, Z, kmax=120)
        k = np.unique(
            [wavenumber for places in PLACES.values() for wavenumber, _ in places]
            + [plain["nonlinear_pk"].axes["k"][-1]]
        )
        truths = {"linear_pk": universe.power(k), "nonlinear_pk": universe.fitted_power(k)}
        for name, places in PLACES.items():
            for at, z in places:
                usual, near_k, near_z = power_law(plain[name], point, at, z)
                true = truths[name][k == at, z == Z].item()
                if name == "nonlinear_pk":
                    true *= (
                        plain[name](point, k=near_k, z=near_z)
                        / truths[name][k == near_k, near_z == Z].item()
                    )
                predicted = [extended[name](point, k=at, z=z), usual]
                errors.setdefault(f"{name} at k = {at:g}, z = {z}", []).append(
                    np.divide(predicted, true) - 1
                )
        for name in ("hubble", "comoving_distance"):
            true = universe.observables(k[1:3], np.array([1e13]))[name][-1]
            errors.setdefault(f"{name} at z = 10", []).append(
                [extended[name](point, z=10) / true - 1, np.nan]
            )
    print(f"{'rms and largest error, in percent':<36}{'extension':>18}{'power law':>18}")
    for label, rows in errors.items():
        sizes = 100 * np.abs(rows).T
        print(
            f"{label:<36}"
            + "".join(f"{np.sqrt((s**2).mean()):>9.2g}{s.max():>9.2g}" for s in sizes)
        )


if __name__ == "__main__":
    main()
