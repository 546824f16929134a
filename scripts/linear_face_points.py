"""Print the three tiers that `mira-titan-linear` has beyond its template's lattice.

python scripts/linear_face_points.py > faces.csv

A lattice keeps away from the box's faces, so an emulator has to extrapolate to them. Tier 4 puts
a third of its coordinates on a face. Tiers 5 and 6 do the same, ever closer to the edge where dark
energy is a large share of the early universe, and the spectrum changes fastest there. No point is
a corner.
"""

import argparse
import csv
import sys
import tomllib

import numpy as np

from emuherd.arrays import Array
from emuherd.designs.sobol import sobol_tiers
from emuherd_coordinator.campaign.campaign import resolve_campaign
from emuherd_coordinator.campaign.templates import template_text

#: Each tier's size, and the stretches of the design coordinates that it is confined to.
TIERS = {
    4: (192, {}),
    5: (96, {"h": (0.4, 1), "w0": (0.6, 1), "wa": (0, 0.3)}),
    6: (64, {"h": (0.75, 1), "w0": (0.85, 1), "wa": (0, 0.1), "omega_m": (0, 0.6)}),
}


def towards_faces(count: int, dimensions: int, seed: int) -> Array:
    [even] = sobol_tiers([count], dimensions, seed)
    return np.clip(1.5 * even - 0.25, 0, 1)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    space = resolve_campaign(tomllib.loads(template_text("mira-titan"))).space
    table = csv.DictWriter(sys.stdout, ["tier", *space.names], lineterminator="\n")
    table.writeheader()
    for tier, (count, stretches) in TIERS.items():
        low, high = np.array([stretches.get(name, (0, 1)) for name in space.varied]).T
        coordinates = low + (high - low) * towards_faces(count, len(low), seed=tier)
        table.writerows({"tier": tier, **point} for point in space.points(coordinates))


if __name__ == "__main__":
    main()
