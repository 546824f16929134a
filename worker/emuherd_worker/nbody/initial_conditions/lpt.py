"""Second-order Lagrangian perturbation theory (Scoccimarro 1998, appendix D)."""

from itertools import combinations_with_replacement

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.device import Device
from emuherd_worker.nbody.initial_conditions.field import NO_AXIS


def displacements(field: Array, device: Device) -> tuple[Array, Array]:
    """Return psi1 and psi2, each (3, n, n, n) in lattice spacings, from the contrast's modes.

    Both are gradients, with div psi1 = -delta and div psi2 = (delta^2 - phi_ij phi_ij) / 2.
    """
    size = len(field)
    psi1, psi2 = (device.xp.empty((3, size, size, size), np.float32) for _ in range(2))
    scratch = device.xp.empty_like(field)

    def derivative(source: Array, factor: complex, axes: tuple[int, int], out: Array) -> None:
        device.differentiate(source, factor, axes, scratch)
        device.to_real(scratch, out)

    source2, phi_ij = psi2[:2]  # Its memory serves as scratch until the last loop.
    scratch[...] = field
    device.to_real(scratch, source2)
    source2 *= source2
    for axes in combinations_with_replacement(range(3), 2):
        derivative(field, complex(np.sqrt(1 + (axes[0] != axes[1]))), axes, phi_ij)
        phi_ij *= phi_ij
        source2 -= phi_ij
    for axis in range(3):
        derivative(field, 1j, (axis, NO_AXIS), psi1[axis])
    source2_k = device.to_modes(source2)
    for axis in range(3):
        derivative(source2_k, -0.5j, (axis, NO_AXIS), psi2[axis])
    return psi1, psi2
