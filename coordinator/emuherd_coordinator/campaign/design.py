"""The points of a campaign's own design, tier by tier."""

import numpy as np

from emuherd.arrays import Array
from emuherd.designs.latin import latin_tiers, symmetric_latin_hypercube
from emuherd.designs.lattice import Lattice, find_lattice
from emuherd.designs.sobol import sobol_tiers
from emuherd.parameters import ParameterSpace, Point
from emuherd.schema import Record
from emuherd_coordinator.campaign.settings import Design, Edge


class DesignState(Record):
    """What a design keeps from its first submission, so that later tiers go on from it."""

    design: Design
    #: The parameter on each side of the cube. The file may list them in another order later.
    order: tuple[str, ...]
    #: The search for it depends on all the tiers that were listed at the time.
    lattice: Lattice | None
    submitted: tuple[int, ...] = ()


def begin_design(design: Design, space: ParameterSpace) -> DesignState:
    lattice = None
    if design.method == "lattice":
        lattice = find_lattice(design.tiers, len(space.varied), design.seed, space.allows)
    return DesignState(design=design, order=tuple(space.varied), lattice=lattice)


def design_tiers(state: DesignState, space: ParameterSpace, last: int) -> list[list[Point]]:
    """The points that each tier adds, from tier 1 to `last`."""
    design, sizes = state.design, state.design.tiers[:last]
    varied = {name: space.varied[name] for name in state.order}
    space = ParameterSpace(varied=varied, fixed=space.fixed, constraints=space.constraints)
    if state.lattice:
        tiers = state.lattice.tiers(sizes, space.allows)
    else:
        make = sobol_tiers if design.method == "sobol" else latin_tiers
        tiers = make(sizes, len(varied), design.seed, space.allows)
    if design.edge:
        tiers[0] = np.concatenate([_edge(design.edge, design.seed, space), tiers[0]])
    return [space.points(tier) for tier in tiers]


def _edge(edge: Edge, seed: int, space: ParameterSpace) -> Array:
    free = [name not in edge.at for name in space.varied]
    held = [
        (edge.at.get(name, each.range[0]) - each.range[0]) / (each.range[1] - each.range[0])
        for name, each in space.varied.items()
    ]

    def embed(points: Array) -> Array:
        whole = np.tile(held, (len(points), 1))
        whole[:, free] = points
        return whole

    return embed(
        symmetric_latin_hypercube(
            edge.points, sum(free), seed, lambda points: space.allows(embed(points))
        )
    )
