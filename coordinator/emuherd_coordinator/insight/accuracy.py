"""Say in a line or two how accurate a trained version is."""

from collections.abc import Iterator

from emuherd.fitting.part_fit import NEGLIGIBLE_ERROR
from emuherd_coordinator.insight.forecast import error_unit
from emuherd_coordinator.ledger.emulators import TrainingSummary
from emuherd_coordinator.training.report.error_tables import TESTS, figures_in


def accuracy_lines(summary: TrainingSummary) -> Iterator[str]:
    """Yield, for each test that tells the user most, the errors of the first and the weakest.

    The first is the campaign file's first observable. The weakest has the largest rms error, in
    units of an error that nobody would notice, so that unlike measures can be compared.
    """
    whole_box = "holdout" if figures_in(summary, "holdout") else "leave_one_out"
    for test in (whole_box, "near_peak", "corrected"):
        if not (figures := figures_in(summary, test)):
            continue
        errors, weakness = {}, {}
        for name, tested in figures.items():
            unit = error_unit(summary.validation[name])
            errors[name] = f"rms {_rounded(tested.rms)}{unit}, largest {_rounded(tested.max)}{unit}"
            weakness[name] = tested.rms / NEGLIGIBLE_ERROR[summary.validation[name].measure]
        first, weakest = next(iter(figures)), max(weakness, key=weakness.__getitem__)
        yield f"{TESTS[test]}, {figures[first].models} models: {first} has {errors[first]}."
        if weakest != first:
            yield f"  The weakest observable is {weakest}, with {errors[weakest]}."
        elif len(figures) > 1:
            yield "  It is the weakest observable."


def _rounded(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}"
