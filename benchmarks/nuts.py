"""Planck's posterior by NUTS on one core: its time, and its agreement with `emuherd sample planck`.

emuherd sample planck --packages-path DIR --low-ell DIR --output CHAIN
python benchmarks/nuts.py CHAIN --packages-path DIR --low-ell DIR [--seed 0]

It runs examples/planck_nuts.py. The time includes importing JAX, reading the data and compiling.
"""

import os
import runpy
import time
from pathlib import Path

from harness import ROOT, argument_parser, verdict


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("chain", type=Path, help="the prefix of the chain's files")
    parser.add_argument("--packages-path", required=True)
    parser.add_argument("--low-ell", required=True)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # Before JAX starts its threads.

    started, cpu_started = time.perf_counter(), time.process_time()
    example = runpy.run_path(str(ROOT / "examples" / "planck_nuts.py"))
    residuals = example["planck_residuals"](options.packages_path, options.low_ell)
    chain, divergences = example["sample"](residuals, seed=options.seed)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started

    from numpyro.diagnostics import effective_sample_size

    from emuherd_coordinator.inference.chains import read_chain

    chain, metropolis = example["with_derived"](chain), read_chain(options.chain)
    print(f"{'parameter':<14}{'effective':>10}{'of squares':>12}{'shift':>8}{'std ratio':>11}")
    rows = []
    for name, values in chain.items():
        mean, std = metropolis.moments(name)
        # NUTS's steps anticorrelate, which helps a mean and not a variance.
        sizes = [effective_sample_size(x[None]) for x in (values, (values - values.mean()) ** 2)]
        rows.append([*sizes, (values.mean() - mean) / std, values.std() / std])
        print("{:<14}{:10.0f}{:12.0f}{:+8.2f}{:11.2f}".format(name, *rows[-1]))

    sizes, _, shifts, ratios = zip(*rows, strict=True)
    shift, width = max(map(abs, shifts)), max(abs(ratio - 1) for ratio in ratios)
    verdict("Effective samples, the least", f"{min(sizes):.0f}", "1000", min(sizes) >= 1000)
    verdict("CPU time", f"{cpu_seconds:.1f} s", "30 s", cpu_seconds < 30)
    verdict("Wall-clock time", f"{seconds:.1f} s", "30 s", seconds < 30)
    verdict("Divergent steps", divergences, "0", not divergences)
    verdict("The largest shift of a mean, in sigma", f"{shift:.2f}", "0.15", shift <= 0.15)
    verdict("The largest change of a std", f"{width:.1%}", "10%", width <= 0.1)


if __name__ == "__main__":
    main()
