"""Print JaxPM's seconds for one force, kick and drift, on a mesh of two cells for each particle.

python benchmarks/jaxpm_peer.py PARTICLES

It has a process of its own, as JAX keeps the GPU's memory. The particles are barely off their
lattice, which is the quickest case for any code.
"""

import time

from harness import argument_parser


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("particles", type=int, help="along one side")
    side = parser.parse_args().particles

    import jax  # Only now, as --help should work without JaxPM.
    import jax.numpy as jnp
    from jaxpm import painting, pm

    # Its public functions want one particle a cell, in order to shard them. These are their cores.
    pm.cic_paint = lambda mesh, position, **_: painting._cic_paint_impl(mesh, position)
    pm.cic_read = lambda mesh, position, **_: painting._cic_read_impl(mesh, position)

    @jax.jit
    def step(position, velocity):
        velocity += 0.01 * pm.pm_forces(position, mesh_shape=(2 * side,) * 3)
        return position + 0.01 * velocity, velocity

    lattice = 2 * jnp.stack(jnp.indices((side,) * 3, jnp.float32), axis=-1)
    state = lattice + jax.random.uniform(jax.random.key(1), lattice.shape), jnp.zeros_like(lattice)
    seconds = []
    for _ in range(6):
        started = time.perf_counter()
        state = jax.block_until_ready(step(*state))
        seconds.append(time.perf_counter() - started)
    print(min(seconds))


if __name__ == "__main__":
    main()
