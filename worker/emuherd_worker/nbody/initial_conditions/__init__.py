"""Initial conditions: a Gaussian random field, and particles displaced by 2LPT."""
