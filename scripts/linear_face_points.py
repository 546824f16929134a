"""Print the two tiers that `mira-titan-linear` has beyond its template's lattice.

python scripts/linear_face_points.py > faces.csv

A lattice keeps away from the box's faces, so an emulator has to extrapolate to them. Tier 4 puts
a third of its coordinates on a face. Tier 5 does the same in the part of the box where dark energy
is a large share of the early universe, and the spectrum changes fastest. No point is a corner.
"""

import csv
import sys
import tomllib

import numpy as np

from emuherd.designs.sobol import sobol_tiers
from emuherd_coordinator.campaign.campaign import resolve_campaign
from emuherd_coordinator.folder import template_text

#: In design coordinates: high h, high w0, and w0 + wa near 0.
EARLY_DARK_ENERGY = {"h": (0.4, 1.0), "w0": (0.6, 1.0), "wa": (0.0, 0.3)}


def towards_faces(count, dimensions, seed):
    [even] = sobol_tiers([count], dimensions, seed)
    return np.clip(1.5 * even - 0.25, 0, 1)


def main():
    space = resolve_campaign(tomllib.loads(template_text("mira-titan"))).space
    low, high = np.array([EARLY_DARK_ENERGY.get(name, (0, 1)) for name in space.varied]).T
    tiers = {
        4: towards_faces(192, len(low), seed=4),
        5: low + (high - low) * towards_faces(96, len(low), seed=5),
    }
    table = csv.DictWriter(sys.stdout, ["tier", *space.names], lineterminator="\n")
    table.writeheader()
    for tier, coordinates in tiers.items():
        table.writerows({"tier": tier, **point} for point in space.points(coordinates))


if __name__ == "__main__":
    main()
