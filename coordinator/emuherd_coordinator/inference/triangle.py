"""Draw a chain's triangle plot with GetDist."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from emuherd.errors import EmuherdError
from emuherd.extras import require_extra

require_extra("cobaya", "getdist")

from getdist import MCSamples, chains, loadMCSamples, plots  # noqa: E402


@contextmanager
def quiet_getdist() -> Iterator[None]:
    """Run a block that calls GetDist, without its progress and its warnings about smoothing."""
    root = logging.getLogger()
    handlers, level, details = list(root.handlers), root.level, chains.print_load_details
    root.setLevel(logging.ERROR)
    chains.print_load_details = False
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        root.handlers, chains.print_load_details = handlers, details
        root.setLevel(level)


def draw_triangle(samples: MCSamples, names: Sequence[str], prefix: Path) -> Path:
    """Draw those parameters in PREFIX.png, and return that path."""
    plot = prefix.with_name(f"{prefix.name}.png")
    plot.unlink(missing_ok=True)  # If this one fails, an earlier chain's mustn't pass for it.
    with quiet_getdist():
        plotter = plots.get_subplot_plotter(subplot_size=1.6 if len(names) > 1 else 3.5)
        plotter.triangle_plot(samples, list(names), filled=True)
        plotter.export(str(plot), dpi=110)
    return plot


def draw_chain(prefix: Path, names: Sequence[str], burn_in: float) -> Path:
    """Draw the triangle of Cobaya's chain, or raise EmuherdError with GetDist's reason."""
    try:
        with quiet_getdist():
            settings = {"ignore_rows": burn_in}
            samples = loadMCSamples(str(prefix.resolve()), no_cache=True, settings=settings)
        return draw_triangle(samples, names, prefix)
    except Exception as error:  # Its smoothing fails in many ways on a chain that has hardly moved.
        raise EmuherdError(
            f"There is no triangle plot, as GetDist fails on this chain ({error!r})."
        ) from None
