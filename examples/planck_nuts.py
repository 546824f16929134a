"""Planck's posterior by the No-U-Turn Sampler (NUTS) of NumPyro. It needs `pip install numpyro`.

python examples/planck_nuts.py PACKAGES_FOLDER LOW_ELL_FOLDER
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from scipy.io import FortranFile

import emuherd

jax.config.update("jax_enable_x64", True)  # emuherd refuses single precision.

EMULATOR = emuherd.load("planck")
ELL = np.arange(2, 2509)
#: Any point near the peak. A_planck is Planck's calibration, which the emulator doesn't take.
START = {"ombh2": 0.0224, "omch2": 0.12, "theta_MC_100": 1.041, "tau": 0.055, "logA": 3.05}
START |= {"ns": 0.965, "A_planck": 1.0}
CALIBRATION_STD = 0.0025


class PlikLite:
    """Planck's binned TT, TE and EE from ell = 30, with the foregrounds marginalised."""

    def __init__(self, packages):
        folder = Path(packages, "data", "planck_2018_pliklite_native")
        self.data = np.loadtxt(folder / "cl_cmb_plik_v22.dat")[:, 1]
        with FortranFile(folder / "c_matrix_plik_v22.dat") as file:
            triangle = file.read_reals(float).reshape(len(self.data), -1)
        # Cholesky's factor reads only the lower triangle. Its inverse makes the errors independent.
        self.whitening = np.linalg.inv(np.linalg.cholesky(triangle))

        # A row for each bin, of its multipoles and their weights; narrow bins are filled with 0.
        self.counts = {"tt": 215, "te": 199, "ee": 199}
        first, last = (np.loadtxt(folder / f"bl{end}.dat")[:215, None] for end in ("min", "max"))
        places = first + np.arange((last - first).max() + 1)
        self.ell = 30 + np.minimum(places, last).astype(int)
        weights = np.loadtxt(folder / "bweight.dat")[self.ell - 30] * (places <= last)
        self.weights = weights * 2 * np.pi / (self.ell * (self.ell + 1))  # From D_ell to C_ell.

    def residuals(self, spectra, calibration):
        """Return the model less the data, as independent numbers of unit variance."""
        binned = [
            (self.weights[:count] * spectra[name][self.ell[:count] - ELL[0]]).sum(axis=1)
            for name, count in self.counts.items()
        ]
        return self.whitening @ (jnp.concatenate(binned) / calibration**2 - self.data)


class LowEll:
    """Planck's TT and EE below ell = 30, in the log-normal bins of Prince and Dunkley (2022)."""

    def __init__(self, folder):
        self.bins = [
            (name, (first <= ELL) & (last >= ELL), mu, sigma, sum(shift))
            for name, file in (("tt", "2bins_TT"), ("ee", "3bins_EE"))
            for first, last, mu, sigma, *shift in np.loadtxt(f"{folder}/lognormal_fit_{file}.txt")
        ]

    def residuals(self, spectra):
        """Return a Gaussian's residuals: a log-normal density is one in ln x, about its mode."""
        return jnp.stack(
            [
                (jnp.log(spectra[name][in_bin].mean() - shift) - (mu - sigma**2)) / sigma
                for name, in_bin, mu, sigma, shift in self.bins
            ]
        )


def planck_residuals(packages, low_ell):
    """Return a function of the values of START's parameters. Its squares add up to -2 ln P.

    The six cosmological parameters have flat priors. Outside the emulator's ranges it gives NaN,
    and NUTS rejects such a step.
    """
    high, low = PlikLite(packages), LowEll(low_ell)

    def residuals(values):
        cosmo = dict(zip(START, values, strict=True))
        calibration = cosmo.pop("A_planck")
        spectra = {name: EMULATOR[name](cosmo, ell=ELL) for name in ("tt", "te", "ee")}
        prior = (calibration - 1) / CALIBRATION_STD
        return jnp.hstack([high.residuals(spectra, calibration), low.residuals(spectra), prior])

    return residuals


def sample(residuals, draws=2000, seed=0):
    """Return each parameter's chain, and the number of steps that diverged."""
    start = np.array(list(START.values()))
    slopes = np.asarray(jax.jit(jax.jacfwd(residuals))(start))
    # The Fisher matrix is the ideal mass matrix, so the warm-up has only to find the step size.
    kernel = NUTS(
        potential_fn=jax.jit(lambda values: jnp.sum(residuals(values) ** 2) / 2),
        dense_mass=True,
        inverse_mass_matrix=np.linalg.inv(slopes.T @ slopes),
        adapt_mass_matrix=False,
    )
    mcmc = MCMC(kernel, num_warmup=200, num_samples=draws, progress_bar=False)
    mcmc.run(jax.random.key(seed), init_params=start)
    chain = dict(zip(START, np.asarray(mcmc.get_samples()).T, strict=True))
    return chain, int(np.sum(np.asarray(mcmc.get_extra_fields()["diverging"])))


def with_derived(chain):
    """Add derived parameters to a chain, each from one batch of all its points."""
    cosmo = {name: chain[name] for name in EMULATOR.space.varied}
    return chain | {name: EMULATOR[name](cosmo) for name in ("H0", "omegam", "sigma8")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("packages", help="Cobaya's packages folder, with plik-lite's data")
    parser.add_argument("low_ell", help="the folder 'data' of planck-low-py")
    options = parser.parse_args()
    chain, divergences = sample(planck_residuals(options.packages, options.low_ell))
    print(f"{'parameter':<14}{'mean':>11}{'std':>11}{'effective':>11}")
    for name, values in with_derived(chain).items():
        effective = effective_sample_size(values[None])
        print(f"{name:<14}{values.mean():11.6f}{values.std():11.6f}{effective:11.0f}")
    print(f"Divergent steps: {divergences}")
