"""What a fit knows of an axis from its name, whichever job or table the observable comes from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AxisPhysics:
    #: Where other physics takes over, so that a model may fit each stretch by itself.
    band_edges: tuple[float, ...] = ()
    #: Its nodes are whole numbers, and no value lies between them.
    discrete: bool = False
    #: The value that stands for the present. Errors there are also reported by themselves.
    today: float | None = None


#: Below it, cosmic variance is far from Gaussian, and a CMB spectrum's errors are reported apart.
LOW_ELL = 30
_KNOWN = {
    # Reionisation and the late Sachs-Wolfe effect, their tails, the acoustic peaks, their
    # smoothing by lensing, and the power that lensing adds in the damping tail.
    "ell": AxisPhysics(band_edges=(LOW_ELL, 200, 1300, 2200), discrete=True),
    "k": AxisPhysics(band_edges=(0.008,)),  # The horizon at matter-radiation equality, in 1/Mpc.
    "z": AxisPhysics(today=0.0),
}


def axis_physics(name: str) -> AxisPhysics:
    return _KNOWN.get(name, AxisPhysics())
