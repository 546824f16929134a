"""Baselines in Mira-Titan's parameters, for matter spectra, halos and distances."""
