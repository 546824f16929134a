"""Output of both command-line programs: data on standard output, the rest on standard error."""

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
from emuherd.text import is_printable

_INTERRUPTED_STATUS = 130


def printable(text: str) -> str:
    """Replace unprintable characters, so that others' text can't send codes to a terminal."""
    if is_printable(text):
        return text
    return "".join(character if is_printable(character) else " " for character in text)


def say(message: object) -> None:
    """Print a message for the user on standard error."""
    print(printable(str(message)), file=sys.stderr, flush=True)


def show(line: str = "") -> None:
    """Print a line of data on standard output."""
    print(printable(line), flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print a table on standard output, without cutting any cell short.

    The first `left` columns are aligned left, for words, and the rest right, for numbers.
    """
    from rich.console import Console  # An idle worker is spared the memory of this import.
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="left" if index < left else "right")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=400, highlight=False).print(table)


class _LogFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {printable(record.message)}"


def log_to_console(package: str) -> None:
    """Send a package's log to standard error with timestamps, for commands that run for days."""
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormatter())
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    logging.getLogger(package).setLevel(logging.INFO)


def _honour_swallowed_interrupt(unraisable: Any) -> None:
    """Exit on a Ctrl-C that compiled code has ignored.

    SciPy's Sobol set-up, for one, can drop the exception and go on with wrong numbers.
    """
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        os._exit(_INTERRUPTED_STATUS)
    sys.__unraisablehook__(unraisable)


def _exit_interrupted() -> NoReturn:
    """Exit without waiting for other threads, as a fit in one can take minutes."""
    if threading.active_count() > 1:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(_INTERRUPTED_STATUS)
    sys.exit(_INTERRUPTED_STATUS)


def run_program(app: typer.Typer) -> None:
    """Run a program, turning a user's mistake into one sentence and a non-zero exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _honour_swallowed_interrupt
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: say(message)
    try:
        app()
    except KeyboardInterrupt:
        _exit_interrupted()
    except SystemExit as system_exit:
        if system_exit.code == _INTERRUPTED_STATUS:  # Typer turns Ctrl-C into this.
            _exit_interrupted()
        raise
    except EmuherdError as error:
        say(error)
        sys.exit(1)
    except OSError as error:
        where = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str) else ""
        disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        way_out = "; free some space and give the same command again" if disk_full else ""
        say(f"{error.strerror or error}{where}{way_out}.")
        sys.exit(1)


def new_program(summary: str) -> typer.Typer:
    """Create a Typer application with the plain style that both programs share."""
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
