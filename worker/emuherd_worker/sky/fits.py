"""Write maps and catalogues as FITS files. See docs/reference/sky-maps.md."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from emuherd import __version__
from emuherd.arrays import Array
from emuherd.extras import require_extra
from emuherd.files import atomic_writer
from emuherd.physics.names import HOD_PARAMETERS
from emuherd_worker.lightcone.run import ConePlan
from emuherd_worker.lightcone.shells import Shell

#: A header's keyword, value and comment.
Card = tuple[str, object, str]

_MEANINGS = {
    "omega_m": "Omega_m h^2, with the neutrinos",
    "omega_b": "Omega_b h^2",
    "sigma8": "Of all matter, linear, today",
    "h": "H0 / (100 km/s/Mpc)",
    "ns": "Spectral index",
    "w0": "Dark energy: w = w0 + wa (1 - a)",
    "wa": "The universe is flat",
    "omega_nu": "Omega_nu h^2, in three equal masses",
}
_HOD_KEYS = ("LOG_MMIN", "SIG_LOGM", "LOG_M1", "ALPHA", "KAPPA")
_GALAXY_UNITS = {"ra": "deg", "dec": "deg", "halo_mass": "solMass"}
_FORMATS = {"float32": "E", "float64": "D", "bool": "L"}


def require_fits() -> None:
    """Raise MissingExtraError unless FITS files can be written."""
    require_extra("sky", "astropy")


def write_maps(
    path: Path, columns: Mapping[str, tuple[Array, str]], plan: ConePlan, more: Sequence[Card] = ()
) -> None:
    """Write maps with their units, as the columns of a HEALPix table."""
    nside = plan.sky.nside
    healpix: list[Card] = [
        ("PIXTYPE", "HEALPIX", "Each value is a mean over its pixel"),
        ("ORDERING", "RING", ""),
        ("NSIDE", nside, ""),
        ("FIRSTPIX", 0, ""),
        ("LASTPIX", 12 * nside**2 - 1, ""),
        ("INDXSCHM", "IMPLICIT", ""),
        ("OBJECT", "FULLSKY", ""),
        ("COORDSYS", "C", "As the galaxies' RA and DEC"),
    ]
    _write_table(path, columns, plan, [*healpix, *more])


def write_shell(folder: Path, shell: Shell, plan: ConePlan) -> None:
    """Write a shell's two maps, in a file that is named for its radii."""
    cards: list[Card] = [
        ("CHI_NEAR", shell.near, "[Mpc] Comoving, without h"),
        ("CHI_FAR", shell.far, "[Mpc]"),
        ("Z_NEAR", shell.z_near, ""),
        ("Z_FAR", shell.z_far, ""),
    ]
    columns = {"DENSITY": (shell.density, ""), "MOMENTUM": (shell.momentum, "km/s")}
    folder.mkdir(exist_ok=True)
    write_maps(folder / f"{shell.near:08.3f}-{shell.far:08.3f}.fits", columns, plan, cards)


def write_galaxies(path: Path, galaxies: Array, plan: ConePlan) -> None:
    """Write rows of `GALAXY_ROW`."""
    sample = plan.galaxies
    assert sample
    cards: list[Card] = [
        ("Z_MAX", sample.z, "The highest true redshift"),
        ("HALO_BOX", sample.resolution(plan.cosmo).box, "[Mpc] The side of the halos' run"),
        ("HALO_NP", sample.particles, "Its particles along a side"),
    ]
    for key, name in zip(_HOD_KEYS, HOD_PARAMETERS, strict=True):
        cards.append((key, getattr(sample, name), f"The HOD's {name}"))
    names = galaxies.dtype.names or ()
    columns = {name.upper(): (galaxies[name], _GALAXY_UNITS.get(name, "")) for name in names}
    _write_table(path, columns, plan, cards)


def lensing_cards(plan: ConePlan) -> list[Card]:
    """Describe the sources, and the range of ell that can be trusted."""
    sky = plan.sky
    cards: list[Card] = [
        ("BUNIT", "", "Convergence and shear have no unit"),
        ("POLCCONV", "COSMO", "The shear's signs are those of healpy's Q and U"),
        ("N_OF_Z", bool(sky.n_of_z), "Whether sources are spread in redshift"),
        ("SIGMA_E", sky.shape_noise, "Shape noise of one component"),
    ]
    for index, (z, accuracy) in enumerate(zip(sky.mean_redshifts, plan.accuracy, strict=True)):
        cards.append((f"ZSRC{index + 1}", z, "Mean redshift of this bin's sources"))
        if accuracy:
            cards += [
                (f"ERROR{index + 1}", accuracy.percent, "[%] Its spectrum is good to about this"),
                (f"ELLMIN{index + 1}", accuracy.ell_min, "from this multipole"),
                (f"ELLMAX{index + 1}", accuracy.ell_max, "up to this one"),
            ]
        if sky.source_density:
            cards.append((f"NSRC{index + 1}", sky.density_of(index), "[arcmin-2] Its sources"))
    return cards


def ksz_cards(plan: ConePlan) -> list[Card]:
    """Say which matter the kSZ map is of."""
    return [
        ("CHI_NEAR", plan.layers[-1].resolved_from, "[Mpc] It is of the matter from here"),
        ("CHI_FAR", plan.layers[0].far, "[Mpc] to here, and the flows in the boxes"),
    ]


def _sky_cards(plan: ConePlan) -> list[Card]:
    cards: list[Card] = [
        ("CREATOR", f"emuherd {__version__}", "Gravity-only light cone"),
        *((name.upper(), plan.cosmo[name], meaning) for name, meaning in _MEANINGS.items()),
        ("SEED", plan.phases.seed, ""),
        ("NLAYERS", len(plan.layers), "Layers of the cone, from the farthest"),
    ]
    for number, layer in enumerate(plan.layers, 1):
        cards += [
            (f"FAR{number}", layer.far, "[Mpc] The layer's outer radius, without h"),
            (f"BOX{number}", layer.run.box, "[Mpc] The side of its box"),
            (f"NPART{number}", layer.run.particles, "Its particles along a side"),
        ]
    return cards


def _write_table(
    path: Path, columns: Mapping[str, tuple[Array, str]], plan: ConePlan, cards: Sequence[Card]
) -> None:
    require_fits()
    from astropy.io import fits

    described: list[Any] = [
        fits.Column(name, _FORMATS[values.dtype.name], unit, array=values)
        for name, (values, unit) in columns.items()
    ]
    common = _sky_cards(plan)
    table = fits.BinTableHDU.from_columns(described, fits.Header([*cards, *common]))
    with atomic_writer(path) as file:  # By name, as astropy refuses the mode that it has.
        fits.HDUList([fits.PrimaryHDU(header=fits.Header(common)), table]).writeto(file.name)
