"""Baselines in Planck's parameters, for the job kind `cmb`."""
