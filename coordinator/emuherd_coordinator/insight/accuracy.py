"""Say in a few lines how accurate a trained version is."""

from collections.abc import Iterator

from emuherd.errors import counted
from emuherd.fitting.part_fit import NEGLIGIBLE_ERROR
from emuherd.fitting.validation import Figures
from emuherd_coordinator.feedback.goals import FAIR_HOLDOUT
from emuherd_coordinator.insight.forecast import error_unit
from emuherd_coordinator.ledger.emulators import TrainingSummary
from emuherd_coordinator.training.report.error_tables import TESTS, figures_in


def accuracy_lines(summary: TrainingSummary) -> Iterator[str]:
    """Yield the errors in each test that tells the user most."""
    holdout, left_out = (figures_in(summary, test) for test in ("holdout", "leave_one_out"))
    yield from _test_lines(summary, "holdout", holdout)
    if not holdout:
        yield from _test_lines(summary, "leave_one_out", left_out)
    elif next(iter(holdout.values())).models < FAIR_HOLDOUT:
        yield from _test_lines(summary, "leave_one_out", {name: left_out[name] for name in holdout})
        yield "So few hold-out points miss the largest errors; go by the worse of the two tests."
    for test in ("near_peak", "corrected"):
        yield from _test_lines(summary, test, figures_in(summary, test))


def _test_lines(summary: TrainingSummary, test: str, figures: dict[str, Figures]) -> Iterator[str]:
    """Yield the errors of the campaign file's first observable, and those of the weakest.

    The weakest has the largest rms error, in units of an error that nobody would notice, so that
    unlike measures can be compared.
    """
    if not figures:
        return
    errors, weakness = {}, {}
    for name, tested in figures.items():
        unit = error_unit(summary.validation[name])
        errors[name] = f"rms {_rounded(tested.rms)}{unit}, largest {_rounded(tested.max)}{unit}"
        weakness[name] = tested.rms / NEGLIGIBLE_ERROR[summary.validation[name].measure]
    first, weakest = next(iter(figures)), max(weakness, key=weakness.__getitem__)
    yield f"{TESTS[test]}, {counted(figures[first].models, 'point')}: {first} has {errors[first]}."
    if weakest != first:
        yield f"  The weakest observable is {weakest}, with {errors[weakest]}."
    elif len(figures) > 1:
        yield "  It is the weakest observable."


def _rounded(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}"
