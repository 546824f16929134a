"""Angular spectra by Limber's and by Ostriker and Vishniac's integrals, apart from any light cone.

Distances and the kernels are CCL's or are written out here, and spectra are the ready-made ones.
"""

import numpy as np
import pyccl

import emuherd

C_KM_S = 299792.458


class SkyTheory:
    """One universe's spectra. `power` names the observable of `emulator` that matter follows."""

    def __init__(self, cosmo, emulator="mira-titan-nonlinear", power="nonlinear_pk"):
        self.cosmo, h2 = {"w0": -1, "wa": 0, "omega_nu": 0} | cosmo, cosmo["h"] ** 2
        self.emulator, cosmo = emuherd.load(emulator).extended(), self.cosmo
        self._power = self.emulator[power]
        self.ccl = pyccl.Cosmology(
            Omega_c=(cosmo["omega_m"] - cosmo["omega_b"] - cosmo["omega_nu"]) / h2,
            Omega_b=cosmo["omega_b"] / h2,
            m_nu=93.04 * cosmo["omega_nu"],
            mass_split="equal",
            n_s=cosmo["ns"],
            transfer_function="eisenstein_hu",
            **{name: cosmo[name] for name in ("h", "sigma8", "w0", "wa")},
        )

    def distance(self, z):
        return self.ccl.comoving_radial_distance(1 / (1 + np.asarray(z, float)))

    def steps(self, near, far, count=60):
        """The distances and redshifts of even steps' middles, and their length."""
        chi = near + (far - near) * (np.arange(count) + 0.5) / count
        return chi, 1 / self.ccl.scale_factor_of_chi(chi) - 1, (far - near) / count

    def power(self, k, z, name=None):
        predictor = self.emulator[name] if name else self._power
        return predictor(self.cosmo, k=np.clip(k, 1e-4, 40), z=z)

    def lensing_kernel(self, chi, z, source):
        strength = 1.5 * self.cosmo["omega_m"] * (100 / C_KM_S) ** 2
        return strength * (1 + z) * chi * np.clip(1 - chi / self.distance(source), 0, None)

    def convergence(self, ell, source, other=None):
        """The cross spectrum of two planes of sources, or the spectrum of one."""
        chi, z, step = self.steps(0, self.distance(source))
        kernels = [self.lensing_kernel(chi, z, own) for own in (source, other or source)]
        powers = [
            self.power((ell + 0.5) / distance, own) for distance, own in zip(chi, z, strict=True)
        ]
        return step * (kernels[0] * kernels[1] / chi**2) @ powers

    def ksz(self, ell, boxes, nonlinear=False):
        """The Ostriker-Vishniac spectrum in microkelvin^2, over the waves that these boxes hold.

        With `nonlinear` it is raised as the matter spectrum is (Hu 2000).
        """
        protons = self.cosmo["omega_b"] * 1.87834e-29 / 1.67262e-24  # In 1 cm^3.
        depth = 6.6524587e-25 * 3.0856776e24 * protons * (1 - 0.245 / 2)
        total = 0
        for box in boxes:
            chi, redshifts, step = self.steps(box["near"], box["far"], 12)
            for distance, z in zip(chi, redshifts, strict=True):
                a, k = 1 / (1 + z), (ell + 0.5) / distance
                rate = a * 100 * self.cosmo["h"] * self.ccl.h_over_h0(a) * self.ccl.growth_rate(a)
                curl = self._curl_power(k, z, box)
                if nonlinear:
                    curl *= self.power(k, z, "nonlinear_pk_cb") / self.power(k, z, "linear_pk_cb")
                kernel = 2.7255e6 * depth * (1 + z) ** 2 * rate / C_KM_S
                total += step * (kernel / distance) ** 2 * curl / 2
        return total

    def _curl_power(self, k, z, box):
        """That of the momentum's transverse part, over (a H f)^2."""
        fundamental = 2 * np.pi / box["box"]
        # Spheres with the volumes of the missing mode k = 0, and of the lattice's cube of modes.
        low, high = (3 / (4 * np.pi)) ** (1 / 3) * fundamental * np.array([1, box["particles"]])
        edges = np.geomspace(low, high, 161)
        nodes, (mu, weights) = np.sqrt(edges[1:] * edges[:-1]), np.polynomial.legendre.leggauss(48)
        linear = self.power(nodes, z, "linear_pk_cb")
        k, q = k[:, None, None], nodes[:, None]
        other = np.sqrt(k * k + q * q - 2 * k * q * mu)
        of_other = np.interp(other, nodes, linear, left=0, right=0)
        coupling = k * (k - 2 * q * mu) * (1 - mu**2) / other**2
        return (of_other * coupling) @ weights @ (linear * np.diff(edges)) / (4 * np.pi**2)
