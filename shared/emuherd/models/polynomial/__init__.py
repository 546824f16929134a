"""Pico's model: principal components, with a polynomial for each one's weight."""
