"""The command that makes one universe's sky maps, with no campaign."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from emuherd.console import say, show
from emuherd.errors import InputError, counted
from emuherd.jobs.simulations.devices import DeviceName
from emuherd.physics.names import HOD_PARAMETERS
from emuherd_coordinator.cli import values
from emuherd_coordinator.cli.bars import progress_bars
from emuherd_coordinator.insight.durations import duration_text
from emuherd_coordinator.tables.redshifts import read_n_of_z
from emuherd_coordinator.tables.table import is_number

if TYPE_CHECKING:
    from emuherd_worker.sky import Sky

app = typer.Typer()

#: Luminous red galaxies, of which there are about 1.5 in 10,000 Mpc^3.
_DEFAULT_HOD = dict(zip(HOD_PARAMETERS, (13.2, 0.4, 14.15, 1.05, 0.75), strict=True))
#: Each further core is worth this much of the first.
_GAIN_PER_CORE = 0.75
#: The galaxies' spectrum is good to 10% in waves that fit into their box this many times.
_FEWEST_WAVES = 5


@app.command()
def sky(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The folder for the maps.")],
    parameters: Annotated[list[str], typer.Argument(metavar="name=value...")],
    nside: Annotated[int, typer.Option(help="HEALPix's resolution, as 256.")],
    sources: Annotated[
        list[str], typer.Option(metavar="Z|FILE", help="Redshifts, as 0.5,1, or a table of n(z).")
    ],
    seed: int = 1,
    shape_noise: Annotated[float, typer.Option(help="Of one component, as 0.26.")] = 0.0,
    source_density: Annotated[
        str | None, typer.Option(metavar="N", help="Per square arcminute, as 6 or 1.5,2.")
    ] = None,
    galaxies: Annotated[
        float | None, typer.Option(metavar="Z", help="Add galaxies up to this redshift.")
    ] = None,
    halo_particles: Annotated[
        int | None, typer.Option(help="Along a side of the galaxies' run. Default: 256.")
    ] = None,
    ell_max: Annotated[int | None, typer.Option(help="The multipole to resolve.")] = None,
    shells: Annotated[bool, typer.Option("--shells", help="Keep the cone's shells.")] = False,
    cores: Annotated[int | None, typer.Option(min=1, max=1024, help="Default: all.")] = None,
    device: DeviceName = "cpu",
    plan: Annotated[bool, typer.Option("--plan", help="Only say what it would take.")] = False,
) -> None:
    """Simulate one universe's sky, and write maps of lensing and the kSZ effect."""
    from emuherd_worker.execution.machine import core_count
    from emuherd_worker.sky import Sky

    given = {
        name: values.numbers(name, v, count=1)[0] for name, v in values.pairs(parameters).items()
    }
    hod = {name: given.pop(name) for name in HOD_PARAMETERS if name in given}
    hod |= {"particles": halo_particles} if halo_particles is not None else {}
    if hod and galaxies is None:
        raise InputError("An HOD and --halo-particles are for galaxies; add --galaxies Z.")
    of_sources, bins = _sources(sources)
    planned = Sky(
        given,
        nside=nside,
        seed=seed,
        shape_noise=shape_noise,
        source_density=values.numbers("--source-density", source_density)
        if source_density
        else None,
        ell_max=ell_max,
        galaxies=None if galaxies is None else _DEFAULT_HOD | hod | {"z": galaxies},
        **of_sources,
    )
    cores = cores or core_count()
    _describe(planned, bins, cores, with_galaxies=galaxies is not None)
    if not plan:
        _make(planned, directory, cores, device, shells=shells)


def _sources(given: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The arguments for `Sky`, and words that name each bin."""
    if all(map(is_number, (text := ",".join(given)).replace(" ", "").split(","))):
        redshifts = values.numbers("--sources", text)
        return {"sources": redshifts}, [""] * len(redshifts)
    if not Path(text).is_file():
        raise InputError(f"--sources takes redshifts, as 0.5,1, or one file; '{text}' is neither.")
    z, n_of_z, columns = read_n_of_z(Path(text))
    return {"sources": z, "n_of_z": n_of_z}, [f"of the column {name}, " for name in columns]


def _describe(planned: "Sky", bins: list[str], cores: int, *, with_galaxies: bool) -> None:
    say("The universe: " + " ".join(f"{name}={value:g}" for name, value in planned.cosmo.items()))
    for box in planned.boxes:
        say(
            f"From {box['far']:.0f} to {box['near']:.0f} Mpc: {box['particles']}^3 particles in a "
            f"box of {box['box']:.0f} Mpc."
        )
    for name, z, own in zip(bins, planned.mean_redshifts, planned.accuracy, strict=True):
        verdict = "these boxes give no spectrum that can be trusted, so the map is a sketch"
        if own:
            multipoles = f"from ell = {own.ell_min} to {own.ell_max}"
            verdict = f"the spectrum is good to about {own.percent}% {multipoles}"
        say(f"Sources {name}at a mean z of {z:.3g}: {verdict}.")
    if with_galaxies:
        longest = planned.boxes[-1]["box"] / _FEWEST_WAVES
        say(f"The galaxies' power may be 20% low in waves over {longest:.0f} Mpc, which are few.")
    say("All is gravity-only. The kSZ map lacks matter beyond the cone, and flows beyond a box.")
    seconds = planned.seconds / (1 + _GAIN_PER_CORE * (min(cores, 8) - 1))
    say(
        f"It takes about {duration_text(seconds)} on {counted(cores, 'core')}, and "
        f"{planned.megabytes / 1000:.1f} GB of memory."
    )


def _make(planned: "Sky", directory: Path, cores: int, device: DeviceName, *, shells: bool) -> None:
    from emuherd_worker.sky.folder import has_checkpoint

    if has_checkpoint(directory):
        say(f"{directory} has a checkpoint, so less than that is left.")
    try:
        with progress_bars() as progress:
            files = planned.write(
                directory,
                threads=cores,
                device=device,
                shells=shells,
                report=lambda fraction: progress("Simulating", fraction, 1),
            )
    except KeyboardInterrupt:
        saved = has_checkpoint(directory)
        say(
            "Stopped. The same command "
            + ("goes on from a checkpoint." if saved else "starts again.")
        )
        raise
    for file in files:
        show(str(file))
