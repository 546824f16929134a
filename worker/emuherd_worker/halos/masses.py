from emuherd.arrays import Array


def converged_size(definition: str, particles: Array) -> Array:
    return particles * (1 - particles**-0.6) if definition == "fof" else particles
