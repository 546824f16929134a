"""What the benchmarks share. They borrow the tests' reference calculation and process handling."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests" / "toy")]
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [sys.path[1], os.environ.get("PYTHONPATH")])
)
os.environ["OMP_NUM_THREADS"] = "1"  # Every figure is for one core, the peer's too.

from tests.campaigns import (  # noqa: E402
    ABLE,
    NO_AUTOMATIC_TRAINING,
    Crowd,
    all_done,
    count,
    edit,
    query,
    unwatched,
)
from tests.cheats import Cheats  # noqa: E402
from tests.ewald import force_errors  # noqa: E402
from tests.faults.trial import FAULTS, Trial  # noqa: E402
from tests.hosts import HandHost  # noqa: E402
from tests.peers import SPECTRUM_PEERS, PeerTable, cosmic_emu, rms, start_exponent  # noqa: E402
from tests.programs import Programs, free_port, wait_until  # noqa: E402
from tests.reference import ELL, FIDUCIAL, MASSIVE, PLANCK, Universe, cmb_results, scipy_groups  # noqa: E402
from tests.simulations import TEMPLATE, Chain, Graph, KnownSpectrum, job  # noqa: E402

__all__ = [
    "ABLE",
    "ELL",
    "FAULTS",
    "FIDUCIAL",
    "MASSIVE",
    "NO_AUTOMATIC_TRAINING",
    "PLANCK",
    "ROOT",
    "SPECTRUM_PEERS",
    "TEMPLATE",
    "Chain",
    "Cheats",
    "Crowd",
    "Graph",
    "HandHost",
    "KnownSpectrum",
    "PeerTable",
    "Programs",
    "Trial",
    "Universe",
    "all_done",
    "cmb_results",
    "cosmic_emu",
    "count",
    "edit",
    "force_errors",
    "free_port",
    "job",
    "query",
    "rms",
    "scipy_groups",
    "start_exponent",
    "unwatched",
    "verdict",
    "wait_until",
]


def verdict(what, figure, target, met):
    print(f"{what:<58} {figure:>14}   target {target:<12} {'met' if met else 'MISSED'}")
