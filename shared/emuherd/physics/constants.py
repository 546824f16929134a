"""Physical constants, in Mpc and solar masses."""

HUBBLE_DISTANCE = 2997.92458  # c / (100 km/s/Mpc), in Mpc.
CRITICAL_DENSITY = 2.77536627e11  # For h = 1, in solar masses / Mpc^3.
GRAVITY = 4.30091e-9  # In Mpc (km/s)^2 / solar mass.
PHOTONS = 2.4728e-5  # Omega h^2 at T = 2.7255 K.
STANDARD_NNU = 3.044  # N_eff with no further species.
DENSITY_PER_EV = 0.0107483  # Omega h^2 of massive neutrinos.
MASSLESS_NEUTRINOS = PHOTONS * STANDARD_NNU * 7 / 8 * (4 / 11) ** (4 / 3)
SPEED_OF_LIGHT = 100 * HUBBLE_DISTANCE  # In km/s.
