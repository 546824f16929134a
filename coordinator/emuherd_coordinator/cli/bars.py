"""Progress bars on a terminal; elsewhere, as in a log, a line now and then."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from emuherd.console import say
from emuherd_coordinator.insight.durations import duration_text
from emuherd_coordinator.progress import Progress

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Give a `Progress` that shows a bar for each stage, until the block ends."""
    console = Console(stderr=True)
    display = bars.Progress(
        bars.TextColumn("{task.description:<12}"),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn("{task.fields[detail]}", markup=False),
        console=console,
        disable=not console.is_terminal,
        speed_estimate_period=600,
    )
    stages: dict[str, bars.TaskID] = {}
    last_line = time.monotonic()

    def update(stage: str, done: float, total: float, detail: str = "") -> None:
        nonlocal last_line
        if stage not in stages:
            stages[stage] = display.add_task(stage, total=total, detail=detail)
        display.update(stages[stage], completed=done, total=total, detail=detail)
        if not console.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            task = display.tasks[stages[stage]]
            left = f"about {duration_text(task.time_remaining)} left" if task.time_remaining else ""
            say(f"{stage}: " + ", ".join(filter(None, [f"{task.percentage:.0f}%", detail, left])))

    with display:
        yield update
