"""High-resolution TreePM simulations, with halo catalogues."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from emuherd.arrays import Array, Values
from emuherd.jobs.simulations.devices import DeviceName
from emuherd.jobs.simulations.hosts import COMPLETE_FROM
from emuherd.jobs.simulations.treepm import HaloFinding, TreePmResolution
from emuherd_worker.halos.catalogue import as_table
from emuherd_worker.halos.host_catalogue import HostHalos
from emuherd_worker.nbody.arguments import SimulationArguments, as_input_error
from emuherd_worker.nbody.devices.opening import open_device
from emuherd_worker.nbody.initial_conditions.particles import Phases
from emuherd_worker.nbody.simulation import SimulationResult
from emuherd_worker.treepm.simulation import TreePm

__all__ = ["TreePmResult", "simulate"]


@dataclass(frozen=True)
class TreePmResult(SimulationResult):
    """The spectra, the final particles and the halos of a TreePM simulation.

    Attributes
    ----------
    spectra : emuherd_worker.nbody.Spectra
        The power spectra at every output redshift. After the first ``len(spectra.linear)`` shells,
        the shells widen and go on to k = 10/Mpc, with their shot noise.
    position : ndarray of float32, shape (particles**3, 3)
        Comoving positions at the end, in Mpc, in no fixed order.
    velocity : ndarray of float32, shape (particles**3, 3)
        Peculiar velocities at the end, in km/s, in the same order.
    halos : structured ndarray, shape (halos,)
        A row for each halo at each output redshift, with the columns that
        `emuherd_worker.halos.find_halos` returns.
    host_halos : emuherd_worker.halos.HostHalos or None
        The hosts of galaxies at the end, if they were asked for.
    """

    halos: Array
    host_halos: HostHalos | None = None


class _Settings(TreePmResolution, HaloFinding):
    """The settings of the run and of its halo finder, checked together."""


def simulate(
    cosmo: Values,
    k: ArrayLike,
    linear_pk_cb: ArrayLike,
    *,
    particles: int,
    box: float,
    seed: int,
    threads: int = 1,
    device: DeviceName = "cpu",
    redshifts: ArrayLike | None = None,
    final_z: float = 0.0,
    fixed: bool = True,
    flipped: bool = False,
    host_halos: bool = False,
    **settings: float | str,
) -> TreePmResult:
    """Run a TreePM simulation up to `final_z`, and find its halos at every output.

    It starts at z = 49, or earlier if dark energy has slowed the growth since.
    A mesh with two cells for each particle spacing gives the long-range force, and k-d trees give
    the short-range force. The first call on a machine takes about 20 s more, while Numba compiles.

    Parameters
    ----------
    cosmo : mapping of str to float
        The flat background: ``omega_m`` and ``omega_nu`` (each Omega h^2), ``h``, ``w0`` and
        ``wa``. It may also hold ``omega_b``, ``sigma8`` and ``ns``, which are not used.
    k : array_like, shape (n,)
        Rising wavenumbers in 1/Mpc, without h. They must span 2 pi / `box` to
        sqrt(3) pi `particles` / `box`.
    linear_pk_cb : array_like, shape (n,)
        The linear power of cold dark matter and baryons at `k` and z = 0, in Mpc^3. It alone sets
        the amplitude and the shape of the initial conditions.
    particles : int
        Particles along one side, from 16 to 1024.
    box : float
        The side of the periodic box, from 10 to 10,000 comoving Mpc.
    seed : int
        From 0 to 2**64 - 1. It alone sets the phases, whatever the resolution.
    threads : int, default 1
        How many threads to use. They change no bit of the result.
    device : {"cpu", "cuda"}, default "cpu"
        With "cuda" it runs on an NVIDIA GPU, from the same phases. That needs the extra ``cuda``.
    redshifts : array_like, optional
        Output redshifts besides `final_z`, each from that to 4.
    final_z : float, default 0
        The redshift at which the run stops, at most 4. `linear_pk_cb` is still today's.
    fixed : bool, default True
        Whether every mode has exactly its rms amplitude, in place of a Gaussian one.
    flipped : bool, default False
        Whether every mode changes sign, which makes the other run of a pair.
    host_halos : bool, default False
        Whether to find the hosts of galaxies too, at `final_z`, as
        `emuherd_worker.halos.find_host_halos` does.
    **settings
        Any of these settings of a campaign's ``treepm`` job, whose defaults are in brackets.

        ``steps`` (60)
            The number of long time steps, with at least one for each output redshift.
        ``softening`` (0.08)
            Each particle is a uniform ball of this radius, in mean spacings, from 0.01 to 0.5.
        ``bend`` (0.05)
            A step is subdivided while it deflects a particle by more softening lengths than this.
        ``linking_length``, ``overdensity``, ``reference``, ``fewest``, ``halo_statistics``
            What counts as a halo and what is measured, as in `emuherd_worker.halos.find_halos`.

    Returns
    -------
    TreePmResult
        The power spectra and the halos at every output redshift, and the final particles.

    Raises
    ------
    InputError
        If an argument is out of range, or the spectrum doesn't span the run's wavenumbers. It is a
        ``ValueError``.
    EmuherdError
        If the GPU or its extra is missing, or the GPU fails or has too little memory.

    See Also
    --------
    emuherd_worker.nbody.simulate : A faster simulation, for large scales.

    Examples
    --------
    >>> import numpy as np
    >>> from emuherd_worker import treepm
    >>> cosmo = dict(omega_m=0.1335, omega_nu=0, h=0.71, w0=-1, wa=0)
    >>> k = np.geomspace(1e-3, 10, 100)
    >>> pk = 6e6 * k / (1 + (k / 0.02) ** 2) ** 1.5  # Roughly the shape of a real spectrum.
    >>> run = treepm.simulate(cosmo, k, pk, particles=16, box=30, steps=20, seed=1, fewest=20)
    >>> run.position.shape
    (4096, 3)
    >>> largest = run.halos[0]
    >>> print(largest["redshift"], 1e13 < largest["fof_mass"] < 1e15)
    0.0 True
    """
    with as_input_error("The simulation can't be run"):
        setup = _Settings.model_validate(settings | {"particles": particles, "box": box})
        arguments = {"cosmo": cosmo, "k": k, "linear_pk_cb": linear_pk_cb, "redshifts": redshifts}
        arguments |= {"final_z": final_z, "seed": seed, "threads": threads, "device": device}
        checked = SimulationArguments.model_validate(arguments)
    with open_device(checked.device, checked.threads) as opened:
        cosmo, linear = (
            checked.cosmo.model_dump(),
            np.array([checked.k, checked.final_linear_power]),
        )
        simulation = TreePm(cosmo, setup, checked.z, opened, setup, with_hosts=host_halos)
        phases = Phases(checked.seed, fixed, flipped)
        state = simulation.begin(linear[0], linear[1], phases)
        for _ in simulation.evolve(state):
            pass
        spectra = simulation.spectra(state.measured, state)
        halos = as_table(state.halos, setup.columns)
        found, complete = None, COMPLETE_FROM * setup.particle_mass(cosmo)
        if host_halos:
            found = HostHalos.of_rows(
                simulation.host_halos, cosmo, box, checked.final_z, linear, complete
            )
        return TreePmResult(spectra, *simulation.final_particles(state), halos, found)
