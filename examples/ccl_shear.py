"""Cosmic shear from an emulator's spectra, through CCL. It needs `pip install pyccl`."""

import numpy as np
import pyccl

import emuherd

# Lensing integrals reach further in k and z than the simulations do.
EMULATOR = emuherd.load("mira-titan-nonlinear").extended()
EV_PER_DENSITY = 93.04  # The neutrinos' mass in eV, over Omega_nu h^2.


def calculator(cosmo):
    """Return a CCL cosmology with the emulator's spectra, from Mira-Titan's eight parameters."""
    k, z = np.geomspace(1e-4, 100, 400), np.linspace(4, 0, 41)

    def spectrum(name):  # CCL takes Mpc without h too, and rows of rising scale factor.
        power = EMULATOR[name](cosmo, k=k, z=z).T
        return {"a": 1 / (1 + z), "k": k, "delta_matter:delta_matter": power}

    h2 = cosmo["h"] ** 2
    return pyccl.CosmologyCalculator(
        Omega_c=(cosmo["omega_m"] - cosmo["omega_b"] - cosmo["omega_nu"]) / h2,
        Omega_b=cosmo["omega_b"] / h2,
        h=cosmo["h"],
        n_s=cosmo["ns"],
        sigma8=cosmo["sigma8"],
        w0=cosmo["w0"],
        wa=cosmo["wa"],
        m_nu=EV_PER_DENSITY * cosmo["omega_nu"],
        mass_split="equal",
        pk_linear=spectrum("linear_pk"),
        pk_nonlin=spectrum("nonlinear_pk"),
    )


def shear(universe, ell, spectrum="delta_matter:delta_matter"):
    """Return the shear C_ell of a CCL cosmology, for sources that peak near z = 0.7."""
    z = np.linspace(0, 3, 150)
    sources = pyccl.WeakLensingTracer(universe, dndz=(z, z**2 * np.exp(-((z / 0.6) ** 1.5))))
    return pyccl.angular_cl(universe, sources, sources, ell, p_of_k_a=spectrum)


if __name__ == "__main__":
    cosmo = {"omega_m": 0.143, "omega_b": 0.0224, "sigma8": 0.81, "h": 0.67, "ns": 0.965}
    cosmo |= {"w0": -1, "wa": 0, "omega_nu": 0.00064}
    ell = np.geomspace(20, 3000, 8)
    for multipole, power in zip(ell, shear(calculator(cosmo), ell), strict=True):
        print(f"{multipole:6.0f} {power:.4e}")
