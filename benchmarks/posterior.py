"""Planck's posterior from the ready-made emulator, beside the published one; then `verify`.

python benchmarks/posterior.py WORK_FOLDER --packages-path DIR --low-ell DIR [--points 40]
"""

import time
from pathlib import Path

from harness import argument_parser, verdict

from emuherd_coordinator.inference.chains import read_chain
from tests.programs import Programs

#: Planck 2018 VI, Table 2, TT,TE,EE+lowE.
PUBLISHED = {
    "ombh2": (0.02236, 0.00015),
    "omch2": (0.1202, 0.0014),
    "theta_MC_100": (1.04090, 0.00031),
    "tau": (0.0544, 0.0075),
    "logA": (3.045, 0.016),
    "ns": (0.9649, 0.0044),
    "H0": (67.27, 0.60),
}


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--packages-path", required=True)
    parser.add_argument("--low-ell", required=True)
    parser.add_argument("--points", type=int, default=40)
    options = parser.parse_args()
    programs, prefix, campaign = (
        Programs(options.work),
        options.work / "planck",
        options.work / "check",
    )

    started = time.perf_counter()
    data = ("--packages-path", options.packages_path, "--low-ell", options.low_ell)
    printed = programs.emuherd(
        "sample", "planck", *data, "--output", prefix, "--force", timeout=3600
    )
    seconds = time.perf_counter() - started
    print(printed.stdout)
    converged = float(printed.stdout.split("R - 1: ")[1].split()[0])
    verdict("R - 1", converged, "0.01", converged < 0.01)
    verdict("The whole command", f"{seconds:.0f} s", "300 s", seconds < 300)
    chain = read_chain(prefix)
    for name, (mean, sigma) in PUBLISHED.items():
        off = (chain.moments(name)[0] - mean) / sigma
        verdict(f"{name}: from Planck's mean, in sigma", f"{off:+.2f}", "0.25", abs(off) <= 0.25)

    if not campaign.exists():
        programs.emuherd("init", campaign, "--template", "planck")
    printed = programs.emuherd(
        "verify", campaign, prefix, "--points", options.points, timeout=86_400
    )
    print(f"\n{printed.stdout}")
    largest = max(abs(float(line.split()[3])) for line in printed.stdout.splitlines()[2:])
    verdict("The largest shift, in sigma", f"{largest:.3f}", "0.05", largest <= 0.05)


if __name__ == "__main__":
    main()
