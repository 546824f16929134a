"""Likelihoods and chains, through Cobaya. They run only on the owner's machine."""
