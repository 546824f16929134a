"""How both command-line programs speak: data on standard output, the rest on standard error."""

import errno
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from io import TextIOWrapper
from typing import Any, NoReturn, cast

import typer

from emuherd.errors import EmuherdError

_INTERRUPTED = 130


def printable(text: str) -> str:
    """Others' text must not reach a terminal as control codes."""
    return "".join(each if each.isprintable() else " " for each in text)


def say(message: object) -> None:
    print(printable(str(message)), file=sys.stderr, flush=True)


def show(line: str = "") -> None:
    print(printable(line), flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are words, and the rest numbers. No cell is ever cut short."""
    from rich.console import Console  # An idle worker does without these megabytes.
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="left" if index < left else "right")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=400, highlight=False).print(table)


class _LogLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {printable(record.message)}"


def log_to_console(package: str) -> None:
    """For the commands that run for days."""
    handler = logging.StreamHandler()
    handler.setFormatter(_LogLines())
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    logging.getLogger(package).setLevel(logging.INFO)


def _honour_swallowed_interrupt(unraisable: Any) -> None:
    """Compiled code, such as SciPy's Sobol set-up, can drop Ctrl-C and go on with wrong numbers."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        os._exit(_INTERRUPTED)
    sys.__unraisablehook__(unraisable)


def _end_interrupted() -> NoReturn:
    """At its exit Python would wait for other threads, and a fit in one can take minutes."""
    if threading.active_count() > 1:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(_INTERRUPTED)
    sys.exit(_INTERRUPTED)


def run_program(app: typer.Typer) -> None:
    """A user's mistake gives one sentence and a non-zero exit status, never a traceback."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _honour_swallowed_interrupt
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: say(message)
    try:
        app()
    except KeyboardInterrupt:
        _end_interrupted()
    except SystemExit as ended:
        if ended.code == _INTERRUPTED:  # Typer's answer to Ctrl-C.
            _end_interrupted()
        raise
    except EmuherdError as error:
        say(error)
        sys.exit(1)
    except OSError as error:
        where = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str) else ""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        way_out = "; free some space and give the same command again" if full else ""
        say(f"{error.strerror or error}{where}{way_out}.")
        sys.exit(1)


def new_program(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
