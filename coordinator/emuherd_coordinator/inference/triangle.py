"""Draw a chain's triangle plot with GetDist."""

from collections.abc import Sequence
from pathlib import Path

from emuherd_coordinator.inference.cobaya_calls import calling_cobaya

# isort: split
from getdist import MCSamples, plots


def draw_triangle(samples: MCSamples, names: Sequence[str], prefix: Path) -> Path:
    """Draw those parameters in PREFIX.png, and return that path."""
    plot = prefix.with_name(f"{prefix.name}.png")
    with calling_cobaya(quiet=True):
        plotter = plots.get_subplot_plotter(subplot_size=1.6 if len(names) > 1 else 3.5)
        plotter.triangle_plot(samples, list(names), filled=True)
        plotter.export(str(plot), dpi=110)
    return plot
