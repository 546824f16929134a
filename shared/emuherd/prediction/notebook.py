"""What a notebook shows for an emulator or a predictor."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from emuherd.observables import MEASURES, Observable
from emuherd.parameters import ParameterSpace


def emulator_html(
    space: ParameterSpace, observables: Iterable[Observable], provenance: Mapping[str, Any]
) -> str:
    """An emulator's summary: its limits, region, observables and errors."""
    validation = provenance.get("validation", {})
    rows = [
        (*_described(observable), _errors(validation.get(observable.name)))
        for observable in observables
    ]
    versions = ", ".join(f"{n} {v}" for n, v in provenance.get("versions", {}).items())
    facts = [
        f"{provenance['models']} training models" if "models" in provenance else "",
        f"made {provenance['created'][:10]}" if "created" in provenance else "",
        versions,
    ]
    sentences = [
        "Don't use it: it rests on withdrawn results." if provenance.get("withdrawn") else "",
        "; ".join(filter(None, facts)),
        f"Units: {provenance['units']}" if "units" in provenance else "",
        *provenance.get("notes", ()),
        *provenance.get("limits", ()),
    ]
    return (
        f"<h4>{escape(str(provenance.get('title', 'An emulator')))}</h4>"
        + "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences if sentence)
        + _space(space)
        + _table(("Observable", "Unit", "Axes", "Meaning", "Errors"), rows)
    )


def predictor_html(space: ParameterSpace, observable: Observable) -> str:
    """A predictor's summary: its observable and region."""
    header = ("Observable", "Unit", "Axes", "Meaning")
    return _table(header, [_described(observable)]) + _space(space)


def _described(observable: Observable) -> tuple[str, str, str, str]:
    # A grid in h units moves with h.
    axes = "; ".join(
        axis.label + f" {axis.nodes[0]:g} to {axis.nodes[-1]:g}" * ("h" not in axis.unit.split("/"))
        for axis in observable.axes
    )
    return observable.name, observable.unit, axes, observable.description


def _errors(summary: Mapping[str, Any] | None) -> str:
    if not summary:
        return ""
    test, figures = "hold-out", summary.get("holdout")
    if not figures:
        test, figures = "leave-one-out", summary["leave_one_out"]
    measure = MEASURES[summary.get("measure", "relative")]
    return f"rms {figures['rms']:.2g}, max {figures['max']:.2g} {measure} ({test})"


def _space(space: ParameterSpace) -> str:
    rows = [
        (name, f"{span.coordinate + ' from ' if span.coordinate else ''}{low:.6g} to {high:.6g}")
        for name, span in space.varied.items()
        for low, high in [span.range]
    ]
    rows += [(name, f"fixed at {value:.6g}") for name, value in space.fixed.items()]
    rows += [("within", text) for text in space.constraints.values()]
    rows += [
        ("within", f"{support.radius:.2g} of a training point in {', '.join(support.parameters)}")
        for support in space.supports
    ]
    return _table(("Parameter", "Range"), rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        inner = (f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells)
        return f"<tr>{''.join(inner)}</tr>"

    return f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"
