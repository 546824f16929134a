"""`emuherd verify`: what a chain would have found with true runs in place of its emulator."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd.cobaya import EmulatedLikelihood
from emuherd.errors import InputError, ParameterError
from emuherd.jobs.results import decode
from emuherd.parameters import Point
from emuherd_coordinator.inference.chains import Chain
from emuherd_coordinator.inference.cobaya_calls import THEORY, emulator_theory, open_model
from emuherd_coordinator.inference.replay import Replay
from emuherd_coordinator.ledger import tasks
from emuherd_coordinator.points import submission
from emuherd_coordinator.results.snapshot import take_snapshot
from emuherd_coordinator.storage.folder import Folder

_MIN_SAMPLES = 5
_RESAMPLES = 1000


@dataclass(frozen=True)
class Shift:
    """How far true runs move one parameter's posterior mean.

    Attributes
    ----------
    shift
        The change of the mean, in units of `std`.
    error
        The uncertainty of that, which the number of true runs leaves.
    """

    name: str
    mean: float
    std: float
    shift: float
    error: float


@dataclass(frozen=True)
class ChainVerdict:
    """What a verification found.

    Attributes
    ----------
    differences
        The true log-likelihood less the emulated one, at each sample that has a result.
    """

    differences: Array
    effective_samples: float
    shifts: Sequence[Shift]


class Verification:
    """Compares a chain's emulated likelihood with true runs at a fair sample of its points.

    Attributes
    ----------
    cuts
        Sentences on edges of the emulator's region that cut the chain. No true run shows that.
    """

    def __init__(self, folder: Folder, chain: Chain, count: int) -> None:
        self._folder, self._chain = folder, chain
        self._model, self._replay = open_model(chain.info), Replay(folder.campaign)
        if (theory := emulator_theory(self._model)) is None:
            raise InputError(f"The chain's theory is not {THEORY}, so there is nothing to verify.")
        if any(isinstance(like, EmulatedLikelihood) for like in self._model.likelihood.values()):
            raise InputError(
                "The chain rests on the direct fit of a likelihood, which true runs don't give; "
                "sample with the likelihoods themselves, and verify that chain."
            )
        theory.check_served_by(self._replay)
        self._theory, self._emulator = theory, theory.emulator
        self.cuts = chain.cuts(self._model)
        parameters = self._model.parameterization
        self._names = [*parameters.sampled_params(), *parameters.derived_params()]
        self._queued: list[int] = []
        self._samples, self._points, self._emulated = [], [], []
        for row in chain.weighted_rows(count):
            sample, posterior = chain.reevaluate(self._model, row)
            self._samples.append(sample)
            self._emulated.append([posterior.logpost, *sample, *posterior.derived])
            self._points.append(self._in_campaign(theory.current_state["point"]))

    def other_settings(self) -> dict[str, object]:
        """The CAMB settings of the true runs that differ from the emulator's."""
        campaign = self._folder.campaign
        trained = self._emulator.provenance.get("camb_settings", {})
        fixed = {name: self._points[0][name] for name in self._emulator.space.fixed}
        other: dict[str, object] = {}
        for target in campaign.targets.values():
            used = campaign.jobs[target.best_job].job.spec.provenance(fixed).get("camb_settings")
            if isinstance(used, dict):
                other |= {key: value for key, value in used.items() if trained.get(key) != value}
        return other

    def queue(self) -> list[int]:
        """Queue the true runs, and return the tasks to wait for. None is computed twice."""
        self._queued = submission.submit_verification(self._folder, self._points, time.time())
        with self._folder.ledger.reading() as db:
            return tasks.unfinished_at(db, self._queued)

    def failures(self) -> int:
        """How many tasks have failed at the points that `queue` asked for."""
        with self._folder.ledger.reading() as db:
            return tasks.count_failed_at(db, self._queued)

    def verdict(self) -> ChainVerdict:
        """Evaluate the likelihood on the true runs, and reweight the chain's samples by it."""
        campaign, snapshot = self._folder.campaign, take_snapshot(self._folder)
        self._theory.emulator = self._replay
        accepted = {
            job: snapshot.by_name(job) for job in {t.best_job for t in campaign.targets.values()}
        }
        emulated, true = [], []
        for sample, point, before in zip(self._samples, self._points, self._emulated, strict=True):
            name = submission.verification_name(point)
            if all(name in results for results in accepted.values()):
                arrays = {
                    job: decode(
                        self._folder.store.get(results[name][0].digest),
                        snapshot.jobs[job].job.outputs,
                    )
                    for job, results in accepted.items()
                }
                self._replay.arrays = {
                    n: arrays[t.best_job][t.output] for n, t in campaign.targets.items()
                }
                posterior = self._model.logposterior(sample, cached=False)
                emulated.append(before)
                true.append([posterior.logpost, *sample, *posterior.derived])
        if len(true) < _MIN_SAMPLES:
            raise InputError(f"Only {len(true)} true runs succeeded; 'emuherd status' says why.")
        return self._compare(np.array(emulated), np.array(true))

    def _compare(self, emulated: Array, true: Array) -> ChainVerdict:
        differences = true[:, 0] - emulated[:, 0]
        weights = np.exp(differences - differences.max())
        shifts, errors = reweighted_shifts(emulated[:, 1:], true[:, 1:], weights)
        rows = []
        for name, shift, error in zip(self._names, shifts, errors, strict=True):
            if self._chain.varying([name]):
                mean, std = self._chain.moments(name)
                rows.append(Shift(name, mean, std, shift / std, error / std))
        return ChainVerdict(differences, weights.sum() ** 2 / (weights**2).sum(), rows)

    def _in_campaign(self, point: Point) -> Point:
        try:
            return self._folder.campaign.space.check(self._emulator.space.fixed | point)
        except ParameterError as error:
            raise InputError(
                f"This campaign can't compute the chain's points ({str(error).rstrip('.')}); use "
                "the emulator's own campaign, or a new one from its template."
            ) from None


def reweighted_shifts(before: Array, after: Array, weights: Array) -> tuple[Array, Array]:
    """How far each column's mean moves under the weights, and the bootstrap's error on that.

    Both means are of the same samples, so most of their sampling noise cancels.
    """
    size = len(weights)
    counts = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), _RESAMPLES)
    counts = np.vstack([np.ones(size), counts])
    shifts = (counts * weights) @ after / (counts @ weights)[:, None] - counts @ before / size
    return shifts[0], shifts[1:].std(axis=0)
