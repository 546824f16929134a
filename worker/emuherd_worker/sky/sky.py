"""A sky that is planned, and can then be simulated."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from emuherd.arrays import Values
from emuherd.errors import InputError
from emuherd.jobs.simulations.devices import DeviceName
from emuherd.jobs.simulations.treepm import TreePmJob
from emuherd.jobs.sky import layers
from emuherd.jobs.sky.settings import SkySettings
from emuherd.schema import Record
from emuherd_worker.execution.machine import usable_megabytes
from emuherd_worker.jobs.checkpoint import Checkpoint
from emuherd_worker.lightcone.galaxies import GALAXY_ROW, GalaxySample
from emuherd_worker.lightcone.run import ConePlan, LightCone
from emuherd_worker.lightcone.shells import Shell
from emuherd_worker.nbody.arguments import as_input_error
from emuherd_worker.nbody.devices.opening import open_device
from emuherd_worker.nbody.initial_conditions.particles import Phases
from emuherd_worker.sky import fits
from emuherd_worker.sky.folder import SHELLS_FOLDER, working_in
from emuherd_worker.sky.maps import SkyMaps, save_maps
from emuherd_worker.sky.universe import checked_cosmology, run_camb

_REFUSED = "This sky can't be made"


class _Request(Record):
    seed: int = Field(ge=0, lt=2**63)
    galaxies: GalaxySample | None


class _Processors(Record):
    threads: int = Field(ge=1, le=1024)
    device: DeviceName


class Sky:
    """The whole sky of one universe. Making it chooses the boxes, and `simulate` runs them.

    Parameters
    ----------
    cosmo : mapping of str to float
        ``omega_m`` and ``omega_b`` (each Omega h^2), ``sigma8``, ``h`` and ``ns``. It may also hold
        ``w0``, ``wa`` and ``omega_nu``, which are by default -1, 0 and 0.
    nside : int
        HEALPix's resolution: a power of 2, from 16 to 4096.
    sources : float or array_like
        The redshift of each bin's sources, from 0.1 to 4, for up to 10 bins. With `n_of_z`, the
        rising redshifts at which that is given.
    n_of_z : array_like, shape (bins, len(sources)), optional
        Each bin's dn/dz, in any normalisation. It is linear between the redshifts.
    seed : int, default 1
        It sets the phases, the turns of the boxes, the noise and the galaxies.
    shape_noise : float, optional
        The rms of one component of a source's ellipticity, such as 0.26.
    source_density : float or array_like, optional
        For `shape_noise`: the sources in a square arcminute, in every bin or in each.
    ell_max : int, optional
        The multipole up to which the convergence is to be resolved, at most twice `nside`. The
        time goes as its cube. Near sources and galaxies may keep `accuracy` short of it.
    galaxies : mapping of str to float, optional
        ``z``, the highest redshift of a galaxy catalogue, and the five parameters of its HOD, as
        for `emuherd_worker.galaxies.populate`. It may hold ``particles``, the number along a side
        of the run that finds the halos, which is by default 256.

    Raises
    ------
    InputError
        If an argument is out of range. It is a ``ValueError``.

    Examples
    --------
    >>> from emuherd_worker.sky import Sky
    >>> cosmo = dict(omega_m=0.1335, omega_b=0.02258, sigma8=0.8, h=0.71, ns=0.963)
    >>> sky = Sky(cosmo, nside=16, sources=[0.5, 1])
    >>> maps = sky.simulate()
    >>> maps.kappa.shape, maps.shear.shape, maps.ksz.shape
    ((2, 3072), (2, 2, 3072), (3072,))
    >>> Sky(cosmo, nside=256, sources=1).accuracy
    [Accuracy(ell_min=24, ell_max=410, percent=5)]
    """

    def __init__(
        self,
        cosmo: Values,
        *,
        nside: int,
        sources: ArrayLike,
        n_of_z: ArrayLike | None = None,
        seed: int = 1,
        shape_noise: float = 0.0,
        source_density: ArrayLike | None = None,
        ell_max: int | None = None,
        galaxies: Mapping[str, float] | None = None,
    ) -> None:
        given = {"nside": nside, "shape_noise": shape_noise, "ell_max": ell_max}
        given |= _as_lists(sources=sources, source_density=source_density)
        given |= _as_lists(2, n_of_z=n_of_z)
        with as_input_error(_REFUSED):
            settings = SkySettings.model_validate(given)
            request = _Request.model_validate({"seed": seed, "galaxies": galaxies})
        phases = Phases(request.seed)
        self._plan = ConePlan(checked_cosmology(cosmo), settings, phases, request.galaxies)
        self._runs: list[Any] = [layer.run for layer in self._plan.layers]
        if sample := request.galaxies:
            self._runs.append(TreePmJob(**sample.resolution(self._plan.cosmo).model_dump()))

    @property
    def cosmo(self) -> dict[str, float]:
        """All eight parameters."""
        return dict(self._plan.cosmo)

    @property
    def mean_redshifts(self) -> list[float]:
        """That of each bin's sources."""
        return self._plan.sky.mean_redshifts.tolist()

    @property
    def boxes(self) -> list[dict[str, float]]:
        """Each layer's ``near`` and ``far`` radii and ``box`` in Mpc, and ``particles`` a side."""
        return [
            {"near": own.near, "far": own.far, "box": own.run.box, "particles": own.run.particles}
            for own in self._plan.layers
        ]

    @property
    def accuracy(self) -> list[layers.Accuracy | None]:
        """How well the boxes give each bin's spectrum.

        It is good to about ``percent`` from ``ell_min`` to ``ell_max``. None promises nothing.
        """
        return self._plan.accuracy

    @property
    def seconds(self) -> float:
        """The estimated time on one core."""
        return 3 + sum(self._plan.seconds) + layers.transform_seconds(self._plan.sky)

    @property
    def megabytes(self) -> int:
        """The estimated peak memory."""
        plan, needs = self._plan, [run.memory() for run in self._runs]
        count = plan.galaxies.rough_count(plan.cosmo) if plan.galaxies else 0
        return layers.megabytes(plan.sky, max(needs)) + math.ceil(
            3e-6 * GALAXY_ROW.itemsize * count
        )

    def simulate(
        self,
        *,
        threads: int = 1,
        device: DeviceName = "cpu",
        on_shell: Callable[[Shell], object] = lambda _: None,
        report: Callable[[float], object] = lambda _: None,
    ) -> SkyMaps:
        """Run CAMB and the simulations, and make the maps.

        Parameters
        ----------
        threads : int, default 1
            How many threads to use.
        device : {"cpu", "cuda"}, default "cpu"
            With "cuda" the simulations run on an NVIDIA GPU. That needs the extra ``cuda``.
        on_shell : callable, optional
            It is given each `Shell` of density and momentum, from the farthest. None is kept.
        report : callable, optional
            It is given the fraction that is done, after every step.

        Returns
        -------
        SkyMaps
            The maps, and any galaxies.

        Raises
        ------
        InputError
            If this machine has too little memory.
        EmuherdError
            If the GPU or its extra is missing, or the GPU fails or has too little memory.
        """
        resources = self._checked(threads, device)
        return self._simulate(resources, Checkpoint(None, 0), on_shell, report)

    def write(
        self,
        folder: str | PathLike[str],
        *,
        threads: int = 1,
        device: DeviceName = "cpu",
        shells: bool = False,
        report: Callable[[float], object] = lambda _: None,
    ) -> list[Path]:
        """Simulate, and write FITS files and a picture of each map. It needs the extra ``sky``.

        After an interruption, the same call goes on from a checkpoint in the folder.

        Parameters
        ----------
        folder : path
            A folder that holds no other sky. It is made if it is missing.
        threads, device, report
            As for `simulate`.
        shells : bool, default False
            Whether to write each shell too, in the subfolder ``shells``.

        Returns
        -------
        list of pathlib.Path
            The FITS files, but for the shells.

        Raises
        ------
        InputError
            If the folder holds another sky, or this machine has too little memory.
        """
        fits.require_fits()
        resources, plan, folder = self._checked(threads, device), self._plan, Path(folder)
        work = sha256(repr((plan, self.boxes, shells)).encode()).hexdigest()

        def keep(shell: Shell) -> None:
            if shells:
                fits.write_shell(folder / SHELLS_FOLDER, shell, plan)

        with working_in(folder, work) as checkpoint:
            return save_maps(self._simulate(resources, checkpoint, keep, report), plan, folder)

    def _checked(self, threads: int, device: DeviceName) -> _Processors:
        if self.megabytes > usable_megabytes():
            raise InputError(
                f"This sky needs {self.megabytes} MB of memory, and this machine has "
                f"{usable_megabytes()}; lower nside or ell_max."
            )
        with as_input_error(_REFUSED):
            return _Processors(threads=threads, device=device)

    def _simulate(
        self,
        resources: _Processors,
        checkpoint: Checkpoint,
        on_shell: Callable[[Shell], object],
        report: Callable[[float], object],
    ) -> SkyMaps:
        plan = self._plan
        corner = max(math.sqrt(3) * math.pi * run.particles / run.box for run in self._runs)
        highest_z = max(plan.sky.depth, plan.galaxies.z if plan.galaxies else 0)
        with open_device(resources.device, resources.threads) as opened:
            linear = run_camb(plan.cosmo, 1.01 * corner, highest_z)
            cone = LightCone(plan, linear, opened, checkpoint.load(), on_shell)
            for fraction in cone.evolve():
                checkpoint.offer(cone.to_checkpoint)
                report(fraction)
            kappa, shear = cone.lensing(with_shear=True)
        return SkyMaps(kappa, shear, cone.ksz, cone.galaxies if plan.galaxies else None)


def _as_lists(dimensions: int = 1, **arrays: ArrayLike | None) -> dict[str, Any]:
    """Return those that are given, as Python's lists."""
    lists = {}
    for name, values in arrays.items():
        if values is not None:
            lists[name] = values
            with suppress(TypeError, ValueError):  # Validation then names the fault.
                lists[name] = np.array(values, float, ndmin=dimensions).tolist()
    return lists
