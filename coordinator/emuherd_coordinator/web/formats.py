"""How numbers and times are written on a page."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np

from emuherd.errors import counted
from emuherd_coordinator.insight.durations import duration_text
from emuherd_coordinator.ledger.points import HOLDOUT_TIER, tier_label
from emuherd_coordinator.training.report.error_tables import figure_tables
from emuherd_coordinator.web.drawing.charts import with_raised_powers

_NOTHING = "\N{EN DASH}"


def _whole(value: float | None) -> str:
    return _NOTHING if value is None else f"{value:,.0f}"


def _figure(value: float | None) -> str:
    """Write two significant digits, as a decimal while that stays short."""
    if value is None:
        return _NOTHING
    if value and not 1e-4 <= abs(value) < 1e6:
        return f"{value:.1e}"
    return np.format_float_positional(value, 2, fractional=False, trim="-")


def _ago(moment: float | None) -> str:
    return f"{duration_text(time.time() - moment)} ago" if moment else "never"


FILTERS: dict[str, Callable[..., Any]] = {
    "whole": _whole,
    "figure": _figure,
    "precise": lambda value: f"{value:.6g}",
    "unit": with_raised_powers,
    "ago": _ago,
    "duration": duration_text,
    "moment": lambda at: datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M UTC"),
    "counted": counted,
    "figure_tables": lambda summary: list(figure_tables(summary)),
    "tier": lambda tier: f"Tier {tier}" if tier > HOLDOUT_TIER else tier_label(tier).capitalize(),
}
