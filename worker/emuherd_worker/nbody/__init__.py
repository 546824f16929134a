"""Particle-mesh simulations of cold dark matter and baryons, with gravity alone."""

import numpy as np
from numpy.typing import ArrayLike

from emuherd.arrays import Values
from emuherd.jobs.simulations.devices import DeviceName
from emuherd.jobs.simulations.pm import PmResolution
from emuherd_worker.nbody.arguments import SimulationArguments, as_input_error
from emuherd_worker.nbody.devices.opening import open_device
from emuherd_worker.nbody.initial_conditions.particles import Phases
from emuherd_worker.nbody.simulation import Simulation, SimulationResult, Spectra

__all__ = ["SimulationResult", "Spectra", "simulate"]


def simulate(
    cosmo: Values,
    k: ArrayLike,
    linear_pk_cb: ArrayLike,
    *,
    particles: int,
    mesh: int,
    box: float,
    steps: int,
    seed: int,
    threads: int = 1,
    device: DeviceName = "cpu",
    redshifts: ArrayLike | None = None,
    final_z: float = 0.0,
    fixed: bool = True,
    flipped: bool = False,
) -> SimulationResult:
    """Run a particle-mesh simulation from z = 19 to `final_z`.

    The particles start from second-order Lagrangian perturbation theory (2LPT). Radiation,
    neutrinos and dark energy drive the expansion and don't cluster. The first call on a machine
    takes a few seconds more, while Numba compiles.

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
        Particles along one side, from 8 to 2048.
    mesh : int
        Cells along one side: a multiple of `particles`, from 16 to 4096. Twice is best.
    box : float
        The side of the periodic box, in comoving Mpc.
    steps : int
        The number of time steps, up to 1000, with at least one for each output redshift.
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

    Returns
    -------
    SimulationResult
        The power spectra at every output redshift, and the final particles.

    Raises
    ------
    InputError
        If an argument is out of range, or the spectrum doesn't span the run's wavenumbers. It is a
        ``ValueError``.
    EmuherdError
        If the GPU or its extra is missing, or the GPU fails or has too little memory.

    See Also
    --------
    emuherd_worker.treepm.simulate : Adds a short-range force, and finds halos.

    Examples
    --------
    >>> import numpy as np
    >>> from emuherd_worker import nbody
    >>> cosmo = dict(omega_m=0.1335, omega_nu=0, h=0.71, w0=-1, wa=0)
    >>> k = np.geomspace(1e-3, 10, 100)
    >>> pk = 6e6 * k / (1 + (k / 0.02) ** 2) ** 1.5  # Roughly the shape of a real spectrum.
    >>> run = nbody.simulate(cosmo, k, pk, particles=16, mesh=32, box=1000, steps=10, seed=1)
    >>> run.position.shape, run.spectra.power.shape
    ((4096, 3), (7, 1))

    The longest waves grow as linear theory says:

    >>> print(f"{run.spectra.power[0, 0] / run.spectra.linear[0, 0]:.1f}")
    1.0
    """
    with as_input_error("The simulation can't be run"):
        resolution = PmResolution(particles=particles, mesh=mesh, box=box, steps=steps)
        arguments = {"cosmo": cosmo, "k": k, "linear_pk_cb": linear_pk_cb, "redshifts": redshifts}
        arguments |= {"final_z": final_z, "seed": seed, "threads": threads, "device": device}
        checked = SimulationArguments.model_validate(arguments)
    with open_device(checked.device, checked.threads) as opened:
        simulation = Simulation(checked.cosmo.model_dump(), resolution, checked.z, opened)
        phases = Phases(checked.seed, fixed, flipped)
        state = simulation.begin(np.array(checked.k), checked.final_linear_power, phases)
        for _ in simulation.evolve(state):
            pass
        return SimulationResult(simulation.spectra(state), *simulation.final_particles(state))
