"""What each observable is trained on: its results, corrected as the campaign asks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import h5py
import numpy as np

from emuherd.arrays import Array
from emuherd.errors import counted, listed
from emuherd.fitting.correction import Correction, correct, paired_points
from emuherd.fitting.recipe import Recipe, Samples
from emuherd.fitting.sample_variance import shared_sampling_error
from emuherd.jobs.own_parameters import OwnParameters
from emuherd.models.shared_error import SharedError
from emuherd.numerics.points import as_batch
from emuherd.observables import error_scales
from emuherd.parameters import ParameterSpace
from emuherd_coordinator.campaign.targets import Target
from emuherd_coordinator.ledger.points import HOLDOUT_TIER, NEAR_PEAK
from emuherd_coordinator.results.snapshot import Snapshot
from emuherd_coordinator.storage.folder import Folder


@dataclass(frozen=True)
class FitInput:
    """What one observable's fit is made from."""

    samples: Samples
    recipe: Recipe
    correction: Correction | None = None
    shared: SharedError | None = None

    def space_in(self, campaign: ParameterSpace) -> ParameterSpace:
        """A campaign's space, with any parameters of the observable's own job."""
        return campaign.joined(self.recipe.parts[0].space)


@dataclass
class TrainingSet:
    """What every observable's fit is made from.

    Attributes
    ----------
    notes
        Sentences on what it had to do without.
    likelihood
        The likelihood's entry in the provenance, once there are results near the likelihood's peak.
    """

    fit_inputs: dict[str, FitInput] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    likelihood: dict[str, Any] | None = None


def read_training_set(folder: Folder, snapshot: Snapshot) -> TrainingSet:
    """Read every observable's samples from the snapshot's results.h5, and apply corrections."""
    campaign, training_set, uncorrected = folder.campaign, TrainingSet(), set()
    needed = campaign.pairs_needed
    training_set.notes += _notes_on_left_out(campaign.settings.training.leave_out, snapshot)
    _add_snapshot_fits(folder, snapshot, training_set)
    for name, target in campaign.targets.items():
        if target.boxes:
            continue
        samples, fine = read_samples(folder, snapshot, target), None
        if target.corrected_by:
            fine = read_samples(folder, snapshot, replace(target, job=target.corrected_by))
            if paired_points(samples, fine) < needed:
                uncorrected.add(target.corrected_by)
                fine = None
        best = campaign.jobs[target.best_job if fine else target.job].job.outputs_of_a_call[
            target.output
        ]
        samples, recipe, correction = samples.on(best.trusted_axes), target.recipe, None
        if samples.observable != target.observable:
            part = replace(recipe.parts[0], whole=samples.observable, observable=samples.observable)
            recipe = replace(recipe, parts=[part])
            axis = samples.observable.axes[0]
            training_set.notes.append(
                f"{name} covers only {axis.name} = {axis.nodes[0]:g} to {axis.nodes[-1]:g} "
                f"{axis.unit}, where its results can be trusted."
            )
        fine, shared, part = fine and fine.on(best.trusted_axes), None, recipe.parts[0]
        if campaign.jobs[target.job].job.own and samples.points:
            shared = shared_sampling_error(fine or samples, part)
            samples = replace(samples, noise=None)
        if fine:
            correction = correct(samples, fine, part.space, recipe)
            samples = correction.samples
        training_set.fit_inputs[name] = FitInput(samples, recipe, correction, shared)
    for job in sorted(uncorrected):
        training_set.notes.append(f"Not corrected to '{job}': that needs {needed} paired results.")
    inputs = training_set.fit_inputs
    training_set.fit_inputs = {name: inputs[name] for name in campaign.targets if name in inputs}
    return training_set


def _add_snapshot_fits(folder: Folder, snapshot: Snapshot, training_set: TrainingSet) -> None:
    """Add the observables that are fitted to snapshots, unless too few simulations are done."""
    plan = folder.campaign.snapshots
    targets = {name: target for name, target in folder.campaign.targets.items() if target.boxes}
    if not (plan and targets):
        return
    from emuherd_coordinator.training.snapshots import runs, values  # FAST-PT is slow to import.

    rows = _usable_rows(folder, snapshot, next(iter(targets.values())))
    names = [snapshot.points[row].name for row in rows]
    fits = values.SnapshotFits(runs.CampaignRuns(folder, snapshot, plan, rows), plan, names)
    if lacking := fits.lacking():
        training_set.notes.append(f"{listed([*targets])} can't be fitted yet, as {lacking}.")
        return
    typical = {}
    for name, target in targets.items():
        if not (fitted := fits(target.output)):
            training_set.notes.append(
                f"{name} is left out: the boxes resolve too few halos for it."
            )
            continue
        samples = _samples(snapshot, target, rows, fitted.values)
        costly = samples.take(np.isin(names, list(fitted.simulated)))
        if fitted.simulated:
            costly = replace(costly, values=np.array([fitted.simulated[n] for n in costly.names]))
        correction = Correction(samples, {}, costly, None, fitted.left_out)
        coordinates = np.column_stack(folder.campaign.space.to_unit(as_batch(samples.points)))
        shared = SharedError.fit(coordinates, fitted.std)
        training_set.fit_inputs[name] = FitInput(samples, target.recipe, correction, shared)
        typical[name] = 100 * float(np.median(fitted.std[:, fitted.std.shape[1] // 2 :]))
    if typical:
        sizes = ", ".join(f"{name} {std:.2g}%" for name, std in typical.items())
        training_set.notes.append(
            "Hold-out and leave-one-out errors leave out the error of the fit to the simulations, "
            f"which std includes. Over the upper half of k or mass, it is typically: {sizes}."
        )


def _notes_on_left_out(names: Collection[str], snapshot: Snapshot) -> list[str]:
    found = {point.name for point in snapshot.points}.intersection(names)
    notes = [f"Trained without {counted(len(found), 'point')} that 'leave_out' names."] * bool(
        found
    )
    if others := sorted(set(names) - found):
        notes.append(f"'leave_out' also names {listed(others, 3)}, where there is no result.")
    return notes


def read_samples(folder: Folder, snapshot: Snapshot, target: Target) -> Samples:
    """Read one observable's training and hold-out results from the snapshot's results.h5."""
    rows = _usable_rows(folder, snapshot, target)
    job = folder.campaign.jobs[target.job].job
    outputs = job.outputs_of_a_call

    def read(output: str) -> Array:
        if not rows:
            return np.empty((0, *outputs[output].shape))
        with folder.results_table.open("rb") as stream, h5py.File(stream) as file:
            values = file[f"jobs/{target.job}/{output}"][rows]
        return np.moveaxis(values, -1, 1).reshape(-1, *outputs[output].shape) if job.own else values

    values, autos = read(target.output), [read(auto) for auto in outputs[target.output].autos]
    parts = (part.observable for part in target.recipe.parts)
    return replace(
        _samples(snapshot, target, rows, values, autos, job.own),
        noise=read(noise) if (noise := outputs[target.output].training.noise) else None,
        parts={part.name: read(part.name) for part in parts if part != target.observable},
    )


def _usable_rows(folder: Folder, snapshot: Snapshot, target: Target) -> list[int]:
    """The rows of the training and hold-out points at which the target's job has a result."""
    left_out, points = set(folder.campaign.settings.training.leave_out), snapshot.points
    rows = sorted(
        row
        for row in snapshot.accepted.get(target.job, ())
        if points[row].tier >= HOLDOUT_TIER and points[row].name not in left_out
    )
    training = sum(points[row].tier > HOLDOUT_TIER for row in rows)
    training *= folder.campaign.jobs[target.job].job.own_draws
    target.recipe.method.check_points(training, target.observable)  # Before they fill the memory.
    return rows


def _samples(
    snapshot: Snapshot,
    target: Target,
    rows: list[int],
    values: Array,
    autos: Sequence[Array] = (),
    own: OwnParameters | None = None,
) -> Samples:
    """With parameters of a job's `own`, each of their draws has a row."""
    points = [snapshot.points[row] for row in rows]
    if own:
        points = [replace(point, values=draw) for point in points for draw in own.at(point.values)]
    tiers = np.array([point.tier for point in points], dtype=int)
    return Samples(
        target.observable,
        [point.name for point in points],
        [point.values for point in points],
        values,
        error_scales(target.observable, values, autos),
        tiers,
        holdout=tiers == HOLDOUT_TIER,
        near_peak=np.array([point.origin == NEAR_PEAK for point in points], dtype=bool),
    )
