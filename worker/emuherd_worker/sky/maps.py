"""A simulated sky's maps."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emuherd.arrays import Array
from emuherd.files import write_atomically
from emuherd.sky.healpix import Sphere
from emuherd.sky.picture import picture
from emuherd_worker.lightcone.run import ConePlan
from emuherd_worker.sky import fits

_GALAXY_PICTURE_NSIDE = 128


@dataclass(frozen=True, eq=False)
class SkyMaps:
    """The maps of one sky. Each is float32 in HEALPix's ring order, and a mean over its pixels.

    Attributes
    ----------
    kappa : ndarray, shape (bins, pixels)
        The convergence.
    shear : ndarray, shape (bins, 2, pixels)
        Its two components, with the signs of healpy's Q and U. They end at ell = 3 nside - 1.
    ksz : ndarray, shape (pixels,)
        The CMB's change in microkelvin by the kinetic Sunyaev-Zel'dovich effect, from the matter
        within the cone and the flows within its boxes.
    galaxies : structured ndarray or None
        Any galaxies, with ``ra`` and ``dec`` in degrees, ``z_true``, ``z_observed``, ``halo_mass``
        (M200m in solar masses) and ``is_central``.
    """

    kappa: Array
    shear: Array
    ksz: Array
    galaxies: Array | None


def save_maps(maps: SkyMaps, plan: ConePlan, folder: Path) -> list[Path]:
    """Write the FITS files, which it returns, and a picture of each map."""

    def draw(name: str, values: Array, label: str) -> None:
        write_atomically(folder / f"{name}.png", picture(values, label))

    kappa: dict[str, tuple[Array, str]] = {}
    shear: dict[str, tuple[Array, str]] = {}
    for index, z in enumerate(plan.sky.mean_redshifts):
        end, (first, second) = plan.sky.suffix(index), maps.shear[index]
        kappa[f"KAPPA{end}"] = maps.kappa[index], ""
        shear |= {f"GAMMA1{end}": (first, ""), f"GAMMA2{end}": (second, "")}
        sources = f"for sources at {'a mean ' * bool(plan.sky.n_of_z)}z = {z:.3g}"
        draw(f"kappa{end}", maps.kappa[index], f"Convergence {sources}")
        draw(f"shear{end}", np.hypot(first, second), f"Size of the shear {sources}")
    draw("ksz", maps.ksz, "Kinetic SZ effect [µK]")
    files = [folder / f"{name}.fits" for name in ("kappa", "shear", "ksz")]
    fits.write_maps(files[0], kappa, plan, fits.lensing_cards(plan))
    fits.write_maps(files[1], shear, plan, fits.lensing_cards(plan))
    fits.write_maps(files[2], {"TEMPERATURE": (maps.ksz, "uK")}, plan, fits.ksz_cards(plan))
    if maps.galaxies is not None:
        files.append(folder / "galaxies.fits")
        fits.write_galaxies(files[3], maps.galaxies, plan)
        density = _galaxy_density(maps.galaxies, min(plan.sky.nside, _GALAXY_PICTURE_NSIDE))
        draw("galaxies", density, "Galaxies in a square degree")
    return files


def _galaxy_density(galaxies: Array, nside: int) -> Array:
    sphere = Sphere(nside)
    angles = np.radians(np.column_stack([90 - galaxies["dec"], galaxies["ra"]]))
    counts = np.bincount(sphere.base.ang2pix(angles), minlength=sphere.pixels)
    return counts / (sphere.pixel_area * np.degrees(1) ** 2)
