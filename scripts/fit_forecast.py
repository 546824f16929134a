"""Fit the constants of the forecast, which says how many more models a goal needs.

    python scripts/fit_forecast.py WORK_FOLDER [--functions 60] [--outputs 6] [--sizes 30 60 120]

It trains emulators of test functions and of CAMB's outputs at each size, and fits the exponent with
which their errors really fell against the one that the smaller training measured. Half of the
curves are fitted, and the other half only test. CAMB's runs are those of fit_linear_baseline.py,
so give both one folder. No saved emulator rests on these constants; after a change to how emulators
are fitted, run this again and bring insight/forecast.py and docs/validation/fitted-constants.md up
to date.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from constants import fit_constants, print_constants, print_row
from learning_curves import Enlargement, camb_results, cheap_results, enlargements

from emuherd.arrays import Array
from emuherd_coordinator.insight.forecast import (
    EXPONENT_RANGE,
    EXPONENT_TREND,
    STALLED,
    ExponentTrend,
)

#: The exponent stays as it was measured.
START = ExponentTrend(factor=1, power=1, most=2)
#: The share of cases that the forecast's range is to hold.
COVERAGE = 0.8
#: An error that hardly fell, or rose, counts as this exponent.
LEAST_EXPONENT = 0.05


def misses(cases: Sequence[Enlargement], bend: ExponentTrend) -> Array:
    """ln of the actual exponent over the forecast one."""
    return np.log([max(case.actual, LEAST_EXPONENT) / bend.ahead(case.exponent) for case in cases])


def fit_bend(cases: Sequence[Enlargement]) -> ExponentTrend:
    """Fit with a loss near the absolute miss, as a few curves drop or stall without warning."""
    options = {"loss": "soft_l1", "f_scale": 0.2, "x_scale": 1}
    [bend] = fit_constants(lambda b: misses(cases, b), [START], ("factor", "most"), **options)
    return bend


def range_of(cases: Sequence[Enlargement], bend: ExponentTrend) -> float:
    """The factor on the forecast exponent that holds the share COVERAGE of the cases."""
    return float(np.exp(np.quantile(np.abs(misses(cases, bend)), COVERAGE)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where CAMB's runs are kept")
    parser.add_argument("--functions", type=int, default=60, help="test functions")
    parser.add_argument("--outputs", type=int, default=6, help="of CAMB's, 1 to 6")
    parser.add_argument("--sizes", type=int, nargs="+", default=[30, 60, 120])
    parser.add_argument("--holdout", type=int, default=80)
    parser.add_argument("--seed", type=int, default=170)
    options = parser.parse_args()
    points = max(options.sizes) + options.holdout
    everything = [
        *camb_results(options.folder, options.outputs, points, options.seed),
        *cheap_results(options.functions, points, options.seed),
    ]

    fitted: list[Enlargement] = []
    tested: list[Enlargement] = []
    print_row("Learning curves", ["from", "to", "measured", "actual", "use"], "")
    for number, results in enumerate(everything):
        # Two by two, so that an output and its ratio to its baseline are on the same side.
        use, cases = ("test", tested) if number // 2 % 2 else ("fit", fitted)
        for case in enlargements(results, options.sizes):
            stalled = case.exponent < STALLED  # There is no forecast then.
            figures = [case.before, case.after, f"{case.exponent:.2f}", f"{case.actual:.2f}"]
            print_row(case.name, [*figures, "stalled" if stalled else use], "")
            if not stalled:
                cases.append(case)

    bend = fit_bend(fitted)
    bends, ranges = (
        (START, bend, EXPONENT_TREND),
        (range_of(fitted, START), range_of(fitted, bend), EXPONENT_RANGE),
    )
    print_constants("The forecast", *bends)
    print_row("range", ranges)
    for label, cases in (("fitted", fitted), ("test", tested)):
        print_row(f"\nIn the {len(cases)} {label} cases", ["start", "fitted", "shipped"], "")
        sizes = np.exp(np.abs([misses(cases, candidate) for candidate in bends]))
        print_row("The exponent's median miss, as a factor", np.median(sizes, axis=1), ".2f")
        print_row("% within the range", 100 * (ranges >= sizes.T).mean(axis=0), ".0f")


if __name__ == "__main__":
    main()
