"""What every benchmark needs: one core, the tests' modules on the path, and a line for a verdict.

The benchmarks use the tests' reference calculations and process handling, so import this module
before any of `tests`.
"""

import argparse
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOY_JOBS = ROOT / "tests" / "toy"

sys.path[:0] = [str(ROOT), str(TOY_JOBS)]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(TOY_JOBS), os.getenv("PYTHONPATH")]))
os.environ["OMP_NUM_THREADS"] = "1"  # Every figure is for one core, that of a rival code too.


def argument_parser(docstring):
    """A parser whose --help shows the benchmark's docstring as it is written."""
    return argparse.ArgumentParser(
        description=docstring, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def verdict(what, figure, target, met):
    """Print a measured figure beside its target, and whether it meets that."""
    print(f"{what:<58} {figure:>14}   target {target:<12} {'met' if met else 'MISSED'}")
