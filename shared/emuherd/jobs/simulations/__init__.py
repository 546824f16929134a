"""The job kinds that run N-body simulations, and those that analyse them."""
