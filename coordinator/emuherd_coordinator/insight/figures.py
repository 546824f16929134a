"""A training's figures as tables, for the terminal, the report and the dashboard alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from emuherd.fitting.validation import Figures, Summary
from emuherd.observables import MEASURES
from emuherd.physics.axes import LOW_ELL
from emuherd_coordinator.ledger.emulators import TrainingSummary

_Value = float | None


@dataclass(frozen=True)
class FigureTable:
    title: str
    header: Sequence[str]
    #: Each begins with an observable's name.
    rows: Sequence[Sequence[str]]


def figure_tables(summary: TrainingSummary) -> Iterator[FigureTable]:
    """One for each kind of test that the campaign has."""

    def table(what: str, of: Callable[[Summary], Figures | None]) -> Iterator[FigureTable]:
        found = {n: (s, f) for n, s in summary.validation.items() if (f := of(s))}
        if found:
            counts = {figures.models for _, figures in found.values()}
            rows = {
                name: _row(figures, counted=len(counts) > 1) for name, (_, figures) in found.items()
            }
            first = next(iter(rows.values()))
            header = [key for key in first if any(row[key] is not None for row in rows.values())]
            cells = [
                [name, *(_shown(key, rows[name][key]) for key in header), MEASURES[each.measure]]
                for name, (each, _) in found.items()
            ]
            yield FigureTable(
                f"{what}, {'up to ' * (len(counts) > 1)}{max(counts)} models",
                [*header, "in"],
                cells,
            )

    yield from table("Hold-out errors", lambda each: each.holdout)
    yield from table("Hold-out errors near the peak", lambda each: each.near_peak)
    yield from table("Errors against the correcting job", lambda each: each.corrected)
    yield from table("The cheaper job's own errors against it", lambda each: each.uncorrected)
    yield from table("Leave-one-out errors", lambda each: each.leave_one_out)


def _row(figures: Figures, *, counted: bool) -> dict[str, _Value]:
    low = figures.low_ell
    return {
        "models": figures.models if counted else None,
        "mean": figures.mean,
        "rms": figures.rms,
        "99% under": figures.p99,
        "max": figures.max,
        "max at z = 0": figures.max_today,
        f"ell < {LOW_ELL}: mean": low.mean if low else None,
        f"ell < {LOW_ELL}: 99%": low.p99 if low else None,
        "within 2 std": figures.within_2_std,
    }


def _shown(key: str, value: _Value) -> str:
    if value is None:
        return "-"
    if key == "models":
        return f"{value:.0f}"
    return f"{value:.1f}" if key == "within 2 std" or value >= 100 else f"{value:.2g}"
