"""CAMB, Bhattacharya's fit and SciPy's groups, apart from the product, to measure it against."""

import camb
import numpy as np
from scipy.integrate import simpson
from scipy.interpolate import CubicSpline
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

FIDUCIAL = {
    "omega_m": 0.1335, "omega_b": 0.02258, "sigma8": 0.8, "h": 0.71,
    "ns": 0.963, "w0": -1.0, "wa": 0.0, "omega_nu": 0.0,
}  # fmt: skip
MASSIVE = {
    "omega_m": 0.149, "omega_b": 0.022, "sigma8": 0.76, "h": 0.62,
    "ns": 1.01, "w0": -0.85, "wa": 0.3, "omega_nu": 0.006,
}  # fmt: skip


class Universe:
    """One CAMB run in Mira-Titan's parameters, rescaled to its sigma8."""

    def __init__(self, point, z, **more):
        """`z` rises from 0. `more` goes to CAMB."""
        self.point, self.z = point, np.asarray(z, dtype=float)
        self.more = more
        self.results = camb.get_results(
            camb.set_params(
                H0=100 * point["h"],
                ombh2=point["omega_b"],
                omch2=point["omega_m"] - point["omega_b"] - point["omega_nu"],
                omnuh2_active=point["omega_nu"],
                mnu=None,
                num_massive_neutrinos=3 if point["omega_nu"] else 0,
                ns=point["ns"],
                w=point["w0"],
                wa=point["wa"],
                dark_energy_model="ppf",
                WantCls=False,
                redshifts=list(self.z[::-1]),
                **{"As": 2.1e-9, "kmax": 15, "nnu": 3.044} | more,
            )
        )
        self.scale = (point["sigma8"] / self.results.get_sigma8_0()) ** 2

    def power(self, k, field="delta_tot"):
        grid, _, power = self.results.get_linear_matter_power_spectrum(
            field, field, hubble_units=False, k_hunit=False
        )
        return self.scale * np.exp(CubicSpline(np.log(grid), np.log(power.T))(np.log(k)))

    def fitted_power(self, k, version="mead2020"):
        """The nonlinear power of all matter, from one of CAMB's fitting formulae."""
        fit = {"As": 2.1e-9 * self.scale, "halofit_version": version, "NonLinear": "NonLinear_pk"}
        grid, _, power = Universe(
            self.point, self.z, **self.more | fit
        ).results.get_nonlinear_matter_power_spectrum(hubble_units=False, k_hunit=False)
        return np.exp(CubicSpline(np.log(grid), np.log(power.T))(np.log(k)))

    def mass_function(self, mass):
        k = np.geomspace(2e-4, 15, 4001)
        power = self.power(k, "delta_nonu")
        density = 2.775e11 * 1.000132 * (self.point["omega_m"] - self.point["omega_nu"])

        def sigma(mass):
            x = np.outer((mass / density / (4 * np.pi / 3)) ** (1 / 3), k)
            window = 3 * (np.sin(x) / x**3 - np.cos(x) / x**2)
            integrand = (window**2 * k**3)[..., None] * power
            return np.sqrt(simpson(integrand, x=np.log(k), axis=1) / (2 * np.pi**2))

        slope = np.log(sigma(mass / 1.001) / sigma(mass * 1.001)) / (2 * np.log(1.001))
        a, nu = 0.788 / (1 + self.z) ** 0.01, 1.686 / sigma(mass)
        f = 0.333 / (1 + self.z) ** 0.11 * np.sqrt(2 / np.pi) * np.exp(-a * nu**2 / 2)
        f *= (1 + (a * nu**2) ** -0.807) * (nu * np.sqrt(a)) ** 1.795
        return f * density / mass[:, None] * slope

    def observables(self, k, mass):
        results = self.results
        return {
            "linear_pk": self.power(k),
            "linear_pk_cb": self.power(k, "delta_nonu"),
            "mass_function": self.mass_function(mass),
            "fsigma8": results.get_fsigma8()[::-1] * np.sqrt(self.scale),
            "As": np.asarray(2.1e-9 * self.scale),
            "rdrag": np.asarray(results.get_derived_params()["rdrag"]),
            "hubble": results.hubble_parameter(self.z),
            "comoving_distance": results.comoving_radial_distance(self.z),
            "angular_diameter_distance": results.angular_diameter_distance(self.z),
            "luminosity_distance": results.luminosity_distance(self.z),
        }


def scipy_groups(position, box, length):
    tree = KDTree(position, boxsize=box, balanced_tree=False)
    pairs = tree.query_pairs(length, output_type="ndarray")
    links = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(len(position),) * 2)
    return connected_components(links, directed=False)[1]


HOD = {"log_mmin": 13.2, "sigma_logm": 0.4, "log_m1": 14.1, "alpha": 1.1, "kappa": 0.7}
PLANCK = {
    "ombh2": 0.02236,
    "omch2": 0.1202,
    "theta_MC_100": 1.0409,
    "tau": 0.0544,
    "logA": 3.045,
    "ns": 0.9649,
}
PICO_BOX = {
    "ombh2": (0.018, 0.034),
    "omch2": (0.06, 0.2),
    "theta_MC_100": (1.02, 1.08),
    "tau": (0.01, 0.55),
    "logA": (2.75, 4.0),
    "ns": (0.85, 1.25),
    "omk": (-0.3, 0.3),
    "r": (0.0, 2.0),
    "w": (-1.5, -0.3),
}
ELL = np.arange(2, 3001)


def cmb_results(point, settings):
    """CAMB, called as its own documentation shows."""
    values = dict(point)
    values["As"] = 1e-10 * np.exp(values.pop("logA"))
    values["cosmomc_theta"] = values.pop("theta_MC_100") / 100
    return camb.get_results(camb.set_params(**values, **settings))


def cmb_spectra(results, lmax=3000):
    total = results.get_total_cls(lmax, "muK")[2:].T
    return dict(zip(("tt", "ee", "bb", "te"), total, strict=True))


def cosmic_std(spectra, name):
    """The cosmic standard deviation of each multipole, for one model's spectra or rows of them."""
    modes = 2 * np.arange(2, spectra[name].shape[-1] + 2) + 1
    if name == "te":
        return np.sqrt((spectra["tt"] * spectra["ee"] + spectra["te"] ** 2) / modes)
    return spectra[name] * np.sqrt(2 / modes)


def cosmic_variance_chi2(emulated, true, used=ELL >= 2):
    """The chi^2 of the error in TT, TE and EE, for a full sky with no noise, at the `used` ell.

    Each multipole adds (2 ell + 1) / 2 times the trace of (C^-1 dC)^2, for the 2 x 2 matrix C.
    """

    def matrices(spectra):
        tt, te, ee = (spectra[name][used] for name in ("tt", "te", "ee"))
        return np.moveaxis([[tt, te], [te, ee]], -1, 0)

    relative = np.linalg.solve(matrices(true), matrices(emulated) - matrices(true))
    return np.einsum("l,lij,lji->", ELL[used] + 0.5, relative, relative)


def power_spectrum_chi2(k, relative_error, volume, k_max):
    """The chi^2 of an error in P(k), for a Gaussian field with no shot noise in `volume` Mpc^3.

    A shell has V k^2 dk / (2 pi^2) modes, and the relative variance of its power is 2 over that.
    """
    fine = np.linspace(k[0], k_max, 4001)
    squared = np.interp(np.log(fine), np.log(k), relative_error**2)
    return volume / (4 * np.pi**2) * simpson(fine**2 * squared, x=fine)


def feedback_spectra(point, k, z):
    """CAMB's linear spectrum and HMcode's with feedback, by k and z, for three equal neutrinos."""
    values = dict(point)
    values["As"] = 1e-10 * np.exp(values.pop("logA"))
    settings = camb.set_params(
        **values,
        num_massive_neutrinos=3,
        dark_energy_model="ppf",
        halofit_version="mead2020_feedback",
        redshifts=list(z[::-1]),
        kmax=max(k[-1], 15),
        NonLinear="NonLinear_pk",
        WantCls=False,
    )
    results = camb.get_results(settings)
    return {
        name: results.get_matter_power_interpolator(nonlinear, hubble_units=False, k_hunit=False)
        .P(z, k)
        .T
        for name, nonlinear in (("linear_pk", False), ("nonlinear_pk", True))
    }
