"""Make a smooth nonlinear spectrum from perturbation theory and noisy simulations."""
