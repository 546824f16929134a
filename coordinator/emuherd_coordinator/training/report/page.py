"""Write a training's report."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from emuherd import Emulator
from emuherd.files import write_atomically
from emuherd.fitting.validation import Validation
from emuherd_coordinator.ledger.emulators import Version
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.training.report.error_tables import figure_tables
from emuherd_coordinator.training.report.pictures import draw_validation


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
    loader = PackageLoader("emuherd_coordinator.training.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    page = environment.get_template("report.html").render(
        emulator=emulator, version=version, tables=figure_tables(version.summary)
    )
    write_atomically(path, page.encode())
