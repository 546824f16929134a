"""The explorer: a box and a slider for each parameter, and the prediction with its error band."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from flask import Blueprint, Response, abort, render_template, request

import emuherd
from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.parameters import ParameterSpace, Point
from emuherd_coordinator.web.drawing.predictions import draw_prediction
from emuherd_coordinator.web.fields import (
    Field,
    axis_field,
    field_query,
    field_values,
    held_fields,
    parameter_fields,
)
from emuherd_coordinator.web.pages.refusals import plain_refusal
from emuherd_coordinator.web.replies import as_csv
from emuherd_coordinator.web.site import site
from emuherd_coordinator.web.versions import (
    current_version,
    load_version,
    requested_predictor,
    requested_version,
    required_version,
)

blueprint = Blueprint("explorer", __name__)


@dataclass(frozen=True)
class _Inputs:
    """What a request asks a predictor for.

    Attributes
    ----------
    centre
        The middle of the box, in round numbers. A parameter that the address lacks is set to it.
    held
        The axes after the first.
    reading
        A place on the first axis at which to give the value. Its text is empty if none is wanted.
    """

    centre: Point
    parameters: list[Field]
    held: list[Field]
    reading: Field | None

    def point(self) -> Point:
        """The parameters' values, or an InputError."""
        for key in request.args:
            if key.startswith("p.") and key not in field_query(self.parameters):
                raise InputError(f"The address sets {key[2:]}, which this emulator doesn't vary.")
        return field_values(self.parameters)


@blueprint.get("/explorer")
def page() -> str:
    if (version := requested_version()) is None:
        return render_template("explorer.html", version=None)
    predictor = requested_predictor(version)
    inputs, refusal, shown = _requested_inputs(predictor), None, None
    try:
        shown = _prediction(predictor, inputs)
    except InputError as error:
        refusal = plain_refusal(error, predictor.space)
    fields = inputs.parameters + inputs.held
    return render_template(
        "explorer.html",
        version=version,
        current=current_version(),
        names=list(load_version(version)),
        observable=predictor.observable,
        inputs=inputs,
        query={"observable": predictor.observable.name, **field_query(fields)},
        sums=_limited_sums(predictor.space),
        fixed=predictor.space.fixed,
        refusal=refusal,
        shown=shown,
    )


@blueprint.get("/explorer.csv")
def table() -> Response:
    predictor = requested_predictor(version := required_version())
    inputs, observable = _requested_inputs(predictor), predictor.observable
    try:
        point, held = inputs.point(), field_values(inputs.held)
        rows = _rows(predictor, predictor(point, **held), predictor.std(point, **held))
    except InputError as error:
        abort(400, plain_refusal(error, predictor.space))
    settings = [*held.items(), *(point | predictor.space.fixed).items()]
    names, values = zip(*settings, ("version", version.number), strict=True)
    header = [*(axis.name for axis in observable.axes[:1]), observable.name, "std", *names]
    return as_csv(f"{observable.name}-v{version.number}", header, ([*r, *values] for r in rows))


def _requested_inputs(predictor: emuherd.Predictor) -> _Inputs:
    space, axes = predictor.space, predictor.observable.axes
    fields = parameter_fields(space, site().folder.campaign.labels)
    [middle] = space.points(np.full((1, len(fields)), 0.5))
    centre = {field.name: field.rounded(middle[field.name]) for field in fields}
    return _Inputs(
        centre,
        [field.requested(centre[field.name]) for field in fields],
        held_fields(axes),
        axis_field(axes[0], "at").requested(None) if axes else None,
    )


def _prediction(predictor: emuherd.Predictor, inputs: _Inputs) -> dict[str, Any]:
    """What the page shows: a single value with its margin, charts, and a table's rows."""
    point, held = inputs.point(), field_values(inputs.held)
    values, stds = predictor(point, **held), predictor.std(point, **held)
    if inputs.reading is None:
        return {"single": (values, 2 * stds), "charts": [], "rows": []}
    centre = predictor(inputs.centre, **held) if predictor.contains(inputs.centre) else None
    charts, single = draw_prediction(predictor.observable, values, 2 * stds, centre), None
    if inputs.reading.text:
        place = held | field_values([inputs.reading])
        single = predictor(point, **place), 2 * predictor.std(point, **place)
        charts[0].scatter([inputs.reading.value()], [single[0]], "c0", [f"{single[0]:.6g}"])
    rows = _rows(predictor, values, stds) if "numbers" in request.args else []
    return {"single": single, "charts": charts, "rows": rows}


def _rows(predictor: emuherd.Predictor, values: Array, stds: Array) -> list[list[float]]:
    """Each node of the first axis, if there is one, with the value and its std."""
    nodes = [axis.values for axis in predictor.observable.axes[:1]]
    return np.column_stack([*nodes, values, stds]).tolist()


def _limited_sums(space: ParameterSpace) -> dict[str, list[float]]:
    """The range of each sum, such as w0 + wa, that the box limits in place of a parameter."""
    return {
        mapping.label: sorted(map(mapping.to_sum, span.range))
        for span in space.varied.values()
        if (mapping := span.mapping)
    }
