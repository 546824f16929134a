"""K-d trees of particles, for the short-range force and for finding halos."""
