"""Samplers with an ensemble of walkers, for where Cobaya has no start or is too slow."""
