"""Dark energy from DESI's baryon acoustic oscillations, by emcee. It needs `pip install emcee`.

python examples/bao_emcee.py PACKAGES_FOLDER
"""

import argparse
from pathlib import Path

import emcee
import numpy as np

import emuherd

EMULATOR = emuherd.load("pico")
SPEED_OF_LIGHT = 299_792.458  # km/s
#: Where the walkers start: each sampled parameter's centre and scatter.
START = {"ombh2": (0.0224, 1e-4), "omch2": (0.12, 1e-3), "theta_MC_100": (1.041, 3e-4)}
START |= {"w": (-1.0, 0.02)}
#: Distances depend on none of these but omk, but the emulator needs every parameter.
FIXED = {"omk": 0.0, "tau": 0.054, "logA": 3.045, "ns": 0.965, "r": 0.0}
#: Gaussian priors, which are Planck's mean and standard deviation. The others are flat.
PRIORS = {"ombh2": (0.02236, 0.00015), "theta_MC_100": (1.04090, 0.00031)}


class Desi:
    """The distances of DESI's second release, each in units of the sound horizon."""

    def __init__(self, packages):
        stem = Path(packages, "data/bao_data/desi_bao_dr2/desi_gaussian_bao_ALL_GCcomb")
        z, values, self.kinds = np.genfromtxt(f"{stem}_mean.txt", dtype=str, unpack=True)
        self.z, self.values = z.astype(float), values.astype(float)
        self.whitening = np.linalg.inv(np.linalg.cholesky(np.loadtxt(f"{stem}_cov.txt")))

    def chi_squared(self, batch):
        """Return chi^2 at each point of a batch."""
        across = (1 + self.z) * EMULATOR["angular_diameter_distance"](batch, z=self.z)
        along = SPEED_OF_LIGHT / EMULATOR["hubble"](batch, z=self.z)
        averaged = (self.z * across**2 * along) ** (1 / 3)  # Of shape (points, redshifts).
        is_kind = [self.kinds == f"{kind}_over_rs" for kind in ("DM", "DH", "DV")]
        model = np.select(is_kind, [across, along, averaged]) / EMULATOR["rdrag"](batch)[:, None]
        return np.sum(((model - self.values) @ self.whitening.T) ** 2, axis=1)


def as_batch(rows):
    """Return the emulator's parameters, from a row of START's for each point."""
    return dict(zip(START, rows.T, strict=True)) | FIXED


def log_posterior(rows, desi):
    """Return ln P for each row. One point outside the trained region would fail a whole batch."""
    inside = EMULATOR.contains(as_batch(rows))
    batch = as_batch(rows[inside])
    priors = sum(((batch[name] - mean) / std) ** 2 for name, (mean, std) in PRIORS.items())
    result = np.full(len(rows), -np.inf)
    result[inside] = -(desi.chi_squared(batch) + priors) / 2
    return result


def sample(desi, walkers=64, steps=2500, burn_in=250, seed=0):
    """Return each parameter's samples, with H0, and the longest autocorrelation time in steps."""
    centres, scatters = np.transpose(list(START.values()))
    random = np.random.RandomState(seed)  # The kind of generator that emcee takes.
    first = random.normal(centres, scatters, (walkers, len(START)))
    sampler = emcee.EnsembleSampler(walkers, len(START), log_posterior, args=[desi], vectorize=True)
    sampler.run_mcmc(emcee.State(first, random_state=random.get_state()), steps)
    batch = as_batch(sampler.get_chain(discard=burn_in, thin=10, flat=True))
    samples = {name: batch[name] for name in START} | {"H0": EMULATOR["H0"](batch)}
    return samples, sampler.get_autocorr_time(discard=burn_in, tol=0).max()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("packages", help="Cobaya's packages folder, with DESI's data")
    samples, autocorrelation = sample(Desi(parser.parse_args().packages))
    print(f"{'parameter':<14}{'mean':>11}{'std':>11}")
    for name, values in samples.items():
        print(f"{name:<14}{values.mean():11.6f}{values.std():11.6f}")
    print(f"Autocorrelation time: {autocorrelation:.0f} steps")
