"""Write a training's report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from emuherd import Emulator
from emuherd.files import write_atomically
from emuherd.fitting.validation import Validation
from emuherd_coordinator.ledger.emulators import Version
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.training.report.error_tables import figure_tables
from emuherd_coordinator.training.report.pictures import draw_validation

_TEMPLATES = Environment(
    loader=PackageLoader("emuherd_coordinator.training.report", "."),
    autoescape=True,
    undefined=StrictUndefined,
)


def write_report(
    path: Path,
    emulator: Emulator,
    version: Version,
    validations: Sequence[Validation],
    progress: Progress,
) -> None:
    """Write the report's page, and beside it a picture named for each observable."""
    for done, validation in enumerate(validations, 1):
        write_atomically(
            path.with_name(f"{validation.observable.name}.png"), draw_validation(validation)
        )
        progress("Drawing", done, len(validations))
    write_atomically(path, report_page(emulator, version).encode())


def report_page(emulator: Emulator, version: Version, links: Mapping[str, str] = {}) -> str:
    """The report as HTML. It holds its own style, unless `links` names a "stylesheet"."""
    return _TEMPLATES.get_template("report.html").render(
        emulator=emulator, version=version, tables=figure_tables(version.summary), links=links
    )


def report_style() -> str:
    """The report's style sheet."""
    return _TEMPLATES.get_template("report.css").render()
