"""Commands that need no campaign: make a design, and ask an emulator."""

import csv
import sys
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import emuherd
from emuherd.console import say
from emuherd.designs.cube import smallest_distance
from emuherd.designs.latin import latin_tiers
from emuherd.designs.lattice import find_lattice
from emuherd.designs.sobol import sobol_tiers
from emuherd.errors import InputError
from emuherd.numerics.points import as_batch
from emuherd.observables import UNITS
from emuherd.parameters import Point
from emuherd_coordinator.cli import values
from emuherd_coordinator.cli.prediction_table import check_moving_axes, prediction_text
from emuherd_coordinator.cli.values import At, EmulatorName, HUnits
from emuherd_coordinator.tables.points import read_batch

app = typer.Typer()


class DesignMethod(StrEnum):
    """The values of `emuherd design --method`."""

    LATTICE = auto()
    SOBOL = auto()
    LATIN = auto()


@app.command()
def design(
    tiers: Annotated[str, typer.Option(help="Points so far after each tier, as 26,55,101.")],
    dimensions: Annotated[int, typer.Option(min=1, max=64)],
    seed: Annotated[int, typer.Option(min=0)] = 1,
    method: DesignMethod = DesignMethod.LATTICE,
) -> None:
    """Print a nested design in the unit cube as CSV: each point once, after its first tier."""
    try:
        sizes = [int(size) for size in tiers.split(",")]
    except ValueError:
        raise InputError(f"--tiers takes whole numbers, as 26,55,101, not '{tiers}'.") from None
    if method == DesignMethod.LATTICE:
        tier_points = find_lattice(sizes, dimensions, seed).tiers(sizes)
    else:
        make_tiers = sobol_tiers if method == DesignMethod.SOBOL else latin_tiers
        tier_points = make_tiers(sizes, dimensions, seed)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["tier", *(f"x{index + 1}" for index in range(dimensions))])
    for tier, points in enumerate(tier_points, 1):
        writer.writerows([tier, *point] for point in points.tolist())
    whole = np.concatenate(tier_points)
    if sizes[0] > 1 and sizes[-1] <= 5000:
        distances = (f"{smallest_distance(whole[:size]):.3f}" for size in sizes)
        say(f"Smallest distances: {', '.join(distances)}")


@app.command()
def predict(
    emulator: EmulatorName,
    observable: str,
    parameters: Annotated[list[str] | None, typer.Argument(metavar="[name=value]...")] = None,
    points: Annotated[Path | None, typer.Option(metavar="FILE", help="A table of points.")] = None,
    z: Annotated[list[str] | None, typer.Option(help="Redshifts, as 0,0.5,1.")] = None,
    k: Annotated[list[str] | None, typer.Option(help="Wavenumbers in 1/Mpc.")] = None,
    ell: Annotated[list[str] | None, typer.Option(help="Multipoles.")] = None,
    mass: Annotated[list[str] | None, typer.Option(help="Masses in solar masses.")] = None,
    at: At = None,
    h_units: HUnits = False,
) -> None:
    """Print predictions and their one-sigma errors as CSV. An axis left out gives its grid."""
    loaded = emuherd.load(emulator)
    loaded = loaded.in_h_units() if h_units else loaded
    predictor = loaded[observable]
    if points and parameters:
        raise InputError("Give name=value pairs or --points, not both.")
    axes = values.axis_values({"k": k, "z": z, "ell": ell, "mass": mass}, at)
    if points:
        table = read_batch(points, predictor)
        batch, names = table.parameters, table.labels.names
    else:
        batch, names = as_batch([_point(predictor, parameters)]), None
    # Whatever is wrong is refused before anything is printed.
    predictor({name: column[0] for name, column in batch.items()}, **axes)
    if h_units and names is not None:
        check_moving_axes(predictor, batch, axes, names)
    described = predictor.observable
    labels = [*(axis.label for axis in described.axes), described.label]
    without = ", without h" if loaded.provenance.get("units") == UNITS else ""
    if described.unit or any(axis.unit for axis in described.axes):
        say(f"Units{without}: {', '.join(labels)}.")
    for limit in loaded.limits:
        say(limit)
    sys.stdout.writelines(prediction_text(predictor, batch, axes, names))


def _point(predictor: emuherd.Predictor, texts: list[str] | None) -> Point:
    given = values.pairs(texts)
    if name := next((axis.name for axis in predictor.observable.axes if axis.name in given), None):
        option = f"--{name} " if name in ("k", "z", "ell", "mass") else f"--at {name}="
        raise InputError(f"{name} is an axis; give it as {option}{given[name]}.")
    return {name: values.numbers(name, text, count=1)[0] for name, text in given.items()}
