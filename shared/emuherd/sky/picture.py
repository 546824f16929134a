"""A picture of a map, in Mollweide's projection."""

import io

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from emuherd.arrays import Array
from emuherd.sky.healpix import Sphere

_WIDTH = 1200  # In dots.
#: A map with more pixels than the picture has dots is averaged down to this nside.
_FINEST = 256


def picture(sky_map: Array, label: str) -> bytes:
    """Return a PNG of a map. Longitude rises to the left, from 0 in the middle."""
    sphere = Sphere.of(sky_map)
    if sphere.nside > _FINEST:
        sky_map, sphere = sphere.coarser(sky_map, _FINEST), Sphere(_FINEST)
    x, y = np.meshgrid(np.linspace(1, -1, _WIDTH), np.linspace(1, -1, _WIDTH // 2))
    inside, angle = x * x + y * y < 1, np.arcsin(y)
    colatitude = np.arccos(((2 * angle + np.sin(2 * angle)) / np.pi).clip(-1, 1))
    places = np.column_stack([colatitude[inside], np.pi * x[inside] / np.cos(angle[inside])])
    image = np.full(x.shape, np.nan)
    image[inside] = sky_map[sphere.base.ang2pix(places)]
    low, high = np.percentile(image[inside], [0.1, 99.7])

    figure = Figure(figsize=(_WIDTH / 150, 0.58 * _WIDTH / 150), dpi=150, layout="constrained")
    axes = figure.add_subplot()
    axes.set_axis_off()
    drawn = axes.imshow(image, "magma", vmin=low, vmax=high)
    figure.colorbar(
        drawn, location="bottom", shrink=0.5, aspect=40, pad=0.02, label=label, ticks=MaxNLocator(5)
    )
    figure.savefig(stream := io.BytesIO(), format="png")
    return stream.getvalue()
