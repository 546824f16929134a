"""Maps of the whole sky from one light cone: weak lensing, the kSZ effect and galaxies."""

from emuherd_worker.lightcone.shells import Shell
from emuherd_worker.sky.maps import SkyMaps
from emuherd_worker.sky.sky import Sky

__all__ = ["Shell", "Sky", "SkyMaps"]
