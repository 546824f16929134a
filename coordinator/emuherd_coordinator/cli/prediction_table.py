"""Predictions as the rows of a long table: one for each point and each place on the axes."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from emuherd import Predictor
from emuherd.arrays import Array
from emuherd_coordinator.insight.spreadsheet import as_text
from emuherd_coordinator.tables.points import InputPoint


def prediction_rows(
    predictor: Predictor, rows: Sequence[InputPoint], axes: Mapping[str, Array], *, numbered: bool
) -> Iterator[list[object]]:
    """Yield the header, then the rows. With `numbered`, each starts with its point's label."""
    grid = {axis.name: axes.get(axis.name, axis.values) for axis in predictor.observable.axes}
    yield [*(["model"] if numbered else []), *grid, predictor.observable.name, "std"]
    places = list(product(*(values.tolist() for values in grid.values())))
    for number, row in enumerate(rows, 1):
        label = [as_text(row.name) if row.name else number] if numbered else []
        values, stds = predictor(row.point, **axes), predictor.std(row.point, **axes)
        for place, value, std in zip(places, values.flat, stds.flat, strict=True):
            yield [*label, *place, float(value), f"{std:.4g}"]
