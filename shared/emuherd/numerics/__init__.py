"""What lets one formula serve a point or a batch, under NumPy or JAX, with its derivatives."""
