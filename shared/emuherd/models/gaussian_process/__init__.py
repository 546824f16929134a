"""Mira-Titan's model: principal components, with a Gaussian process for each one's weight."""
