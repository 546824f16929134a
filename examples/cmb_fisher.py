"""A Fisher forecast for a survey of the CMB's temperature and polarisation.

python examples/cmb_fisher.py
"""

import numpy as np

import emuherd

EMULATOR = emuherd.load("planck")
FIDUCIAL = {"ombh2": 0.02236, "omch2": 0.1202, "H0": 67.3, "tau": 0.0544, "logA": 3.045}
FIDUCIAL |= {"ns": 0.9649}
SKY_FRACTION = 0.4
NOISE = 6.0  # In temperature, in muK arcmin. Polarisation has twice the noise power.
BEAM = 1.4  # The full width at half maximum, in arcmin.
TAU_STD = 0.007  # A prior, for the multipoles below the survey's.
ARCMIN = np.pi / 180 / 60


def matrices(tt, te, ee):
    """Return the 2 x 2 covariance of T and E at each multipole."""
    return np.moveaxis([[tt, te], [te, ee]], -1, 0)


def fisher_matrix(cosmo, ell):
    """Return the Fisher matrix of these multipoles, with rows in the order of `cosmo`."""
    predictors = [EMULATOR[name] for name in ("tt", "te", "ee")]
    beam = np.exp(-ell * (ell + 1) * (BEAM * ARCMIN) ** 2 / (8 * np.log(2)))
    noise = (NOISE * ARCMIN) ** 2 / beam * ell * (ell + 1) / (2 * np.pi)  # As D_ell, like them.
    total = matrices(*(each(cosmo, ell=ell) for each in predictors))
    total += matrices(noise, 0 * noise, 2 * noise)

    slopes = [each.jacobian(cosmo, ell=ell) for each in predictors]
    relative = [np.linalg.solve(total, matrices(*(s[name] for s in slopes))) for name in cosmo]
    # Each multipole adds (2 ell + 1) f_sky / 2 times the trace of C^-1 dC_a C^-1 dC_b.
    return np.einsum("l,alij,blji->ab", SKY_FRACTION * (ell + 0.5), relative, relative)


def forecast(cosmo, ell):
    """Return each parameter's standard deviation, with the others marginalised."""
    prior = np.diag([TAU_STD**-2 if name == "tau" else 0 for name in cosmo])
    covariance = np.linalg.inv(fisher_matrix(cosmo, ell) + prior)
    return dict(zip(cosmo, np.sqrt(np.diag(covariance)), strict=True))


if __name__ == "__main__":
    print(f"{'parameter':<14}{'value':>11}{'std':>11}")
    for name, std in forecast(FIDUCIAL, np.arange(30, 3001)).items():
        print(f"{name:<14}{FIDUCIAL[name]:11.5g}{std:11.2g}")
