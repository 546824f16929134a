"""Every trained version: its figures, pictures, training set and file."""

from collections.abc import Sequence

from flask import Blueprint, Response, abort, render_template, request, send_from_directory, url_for

from emuherd.observables import MEASURES
from emuherd.prediction.loading import EMULATOR_FILE
from emuherd_coordinator.ledger import emulators
from emuherd_coordinator.ledger.emulators import Version
from emuherd_coordinator.ledger.views import browsing
from emuherd_coordinator.training.report.page import report_page, report_style
from emuherd_coordinator.training.versions import REPORT_FILE
from emuherd_coordinator.web.drawing.charts import Chart, Scale
from emuherd_coordinator.web.replies import as_csv
from emuherd_coordinator.web.site import ID, site
from emuherd_coordinator.web.versions import find_version, load_version

blueprint = Blueprint("emulators", __name__)


@blueprint.get("/emulators")
def index() -> str:
    known = site().folder.versions()
    current = emulators.current_version(known)
    names = list(current.summary.validation) if current else []
    name = request.args.get("observable") or next(iter(names), "")
    if names and name not in names:
        abort(404, "The current emulator has no such observable.")
    return render_template(
        "emulators.html",
        versions=known[::-1],
        current=current,
        names=names,
        name=name,
        unit=MEASURES[current.summary.validation[name].measure] if current else None,
        chart=_learning_curve(known, current, name) if current else None,
        training=site().trainer.state(),
    )


@blueprint.get(f"/emulators/<{ID}:number>")
def version(number: int) -> str:
    known = site().folder.versions()
    shown = find_version(known, number)
    with site().folder.ledger.reading() as db:
        tiers = browsing.version_tiers(db, number)
    return render_template(
        "emulator.html", version=shown, current=emulators.current_version(known), tiers=tiers
    )


@blueprint.get(f"/emulators/<{ID}:number>/{EMULATOR_FILE}")
def send_emulator(number: int) -> Response:
    """Send a version's file as a download."""
    # A training that was cut off leaves files, but no version.
    version = find_version(site().folder.versions(), number)
    if version.rests_on_withdrawn and not version.mark_written:
        abort(503, "This version rests on withdrawn results, and its file doesn't say so yet.")
    place = site().folder.version_folder(number).resolve()
    name = f"emulator-v{number}.h5"
    return send_from_directory(place, EMULATOR_FILE, as_attachment=True, download_name=name)


@blueprint.get(f"/emulators/<{ID}:number>/{REPORT_FILE}")
def report(number: int) -> str:
    """The report, written afresh: the stored one holds its style, which no page here may."""
    shown = find_version(site().folder.versions(), number)
    links = {"stylesheet": url_for(".style"), "icon": url_for("static", filename="mark.svg")}
    return report_page(load_version(shown), shown, links)


@blueprint.get("/report.css")
def style() -> Response:
    return Response(report_style(), mimetype="text/css")


@blueprint.get(f"/emulators/<{ID}:number>/<name>.png")
def picture(number: int, name: str) -> Response:
    return send_from_directory(site().folder.version_folder(number).resolve(), f"{name}.png")


@blueprint.get(f"/emulators/<{ID}:number>/points.csv")
def training_set(number: int) -> Response:
    find_version(site().folder.versions(), number)
    names = site().folder.campaign.space.names
    with site().folder.ledger.reading() as db:
        points = browsing.version_points(db, number)
    rows = ([p.name, p.tier, *(p.parameters[name] for name in names)] for p in points if p.tier)
    return as_csv(f"training-set-v{number}", ["model", "tier", *names], rows)


def _learning_curve(known: Sequence[Version], current: Version, name: str) -> Chart:
    """Chart the hold-out error by tier or, with no hold-out, each clean version's leave-one-out."""
    summary = current.summary.validation[name]
    errors_at = {tier.models: (tier.rms, tier.max) for tier in summary.by_tier}
    measure = "hold-out" if errors_at else "leave-one-out"
    for version in known if not errors_at else ():
        if name in version.summary.validation and (
            version == current or not version.rests_on_withdrawn
        ):
            figures = version.summary.validation[name].leave_one_out
            errors_at[figures.models] = (figures.rms, figures.max)
    models = sorted(errors_at)
    top = max(largest for _, largest in errors_at.values())
    chart = Chart(
        f"The {measure} error of {name} against the number of training models",
        Scale("training models", 0, 1.1 * models[-1]),
        Scale(f"{measure} error [{MEASURES[summary.measure]}]", 0, 1.15 * top or 1),
    )
    for index, label, style in ((1, "largest", "c1"), (0, "rms", "c0")):
        errors = [errors_at[count][index] for count in models]
        chart.line(models, errors, style, label)
        titles = [f"{n} models: {label} {err:.2g}%" for n, err in zip(models, errors, strict=True)]
        chart.scatter(models, errors, style, titles)
    return chart
