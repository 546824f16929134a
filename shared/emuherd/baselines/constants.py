"""The baselines' own physical constants, which stay as they are if better values are measured."""

HUBBLE_DISTANCE = 2997.92458  # c / (100 km/s/Mpc), in Mpc.
CRITICAL_DENSITY = 2.77536627e11  # For h = 1, in solar masses / Mpc^3.
PHOTONS = 2.4728e-5  # Omega h^2 at T = 2.7255 K.
STANDARD_NNU = 3.044  # N_eff with no further species.
DENSITY_PER_EV = 0.0107483  # Omega h^2 of massive neutrinos.
MASSLESS_NEUTRINOS = PHOTONS * STANDARD_NNU * 7 / 8 * (4 / 11) ** (4 / 3)
#: Joins the relativistic and cold limits of the neutrinos' density (Komatsu et al. 2011, eq. 26).
NEUTRINO_JOIN = 1.83
#: Added to a neutrino density before that power, whose second derivative at zero is infinite.
LEAST_DENSITY = 1e-30
