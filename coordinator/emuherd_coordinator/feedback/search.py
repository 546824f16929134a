"""Find an analysis's posterior in rounds, and compute there until the emulator is good enough.

A round fits the runs so far, lets a tempered chain go as far as that fit can be believed, and
queues runs where the chain ends up. Once the chain stays among the runs, some of each round's are
samples of the posterior itself. They test the fit that drew them, and then train the next.
"""

import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError, counted
from emuherd.models.ellipsoid import Ellipsoid
from emuherd.parameters import ParameterSpace
from emuherd_coordinator.campaign.search_state import PendingTest, RoundError, SearchState
from emuherd_coordinator.campaign.settings import AnalysisSettings
from emuherd_coordinator.feedback.campaign_edits import leave_out, make_room
from emuherd_coordinator.feedback.chain_start import start_in_posterior
from emuherd_coordinator.feedback.drawing import (
    TEMPERATURE,
    Draws,
    TemperedChain,
    spread_out,
    within_reach,
)
from emuherd_coordinator.feedback.true_runs import true_runs
from emuherd_coordinator.inference.cobaya_calls import read_yaml
from emuherd_coordinator.inference.posterior import Posterior
from emuherd_coordinator.ledger import points, stored_values, tasks
from emuherd_coordinator.ledger.points import DesignPoint
from emuherd_coordinator.ledger.states import Role
from emuherd_coordinator.ledger.views.workload import work_done
from emuherd_coordinator.points import submission
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.storage.relocation import ANALYSIS_FILE
from emuherd_coordinator.training.rough import results_so_far, rough_emulator

#: The chain is still moving while this share of it lies beyond the runs' ellipsoid, times that.
_STRAYING, _HULL = 0.1, 1.2
#: A run is left out if it lies this many times as far out as the tempered chain goes.
_FAR = 2.5
#: A round at rest has this many tests, and adds at least this share to the runs.
_TESTS, _GROWTH = 16, 0.35
_MIN_TESTS = 5
#: The search ends at this share of the accepted error, so that a chain's own check passes.
_SAFETY = 0.7
#: In its own standard deviations: the mean and the rms error that a derived parameter may have.
#: That scatter widens it by 1%. Less can't be asked, as CAMB's tables of helium are rounded.
_DERIVED_BIAS, _DERIVED_SCATTER = 0.05, 0.15
#: More runs no longer help once so many times as many have left this share of the error. A round's
#: few tests give that error only to a factor of two, which twice the runs need not outweigh.
_STALL_RUNS, _STALL_ERROR = 3.0, 0.8
_MAX_ROUNDS = 60
#: The error that counts where either side has no finite value, in chi^2 or standard deviations.
_NO_VALUE = 2e3
#: It stands for an emulated value that is not finite, which the ledger couldn't keep.
_HUGE = 1e100


def _least_runs(space: ParameterSpace) -> int:
    """As many as a plane through them needs, with some to spare."""
    return 2 * len(space.varied) + 4


def central_widths(values: Array) -> Array:
    """Half of each column's central 68%, which a few wild values leave alone; 0 for a constant."""
    low, high = np.quantile(values, [0.16, 0.84], axis=0)
    return np.where(high - low > 1e-9 * np.abs(high), (high - low) / 2, 0)


class Search:
    """The search in a campaign that has [analysis]. All that it knows is kept in the ledger."""

    def __init__(self, folder: Folder, progress: Progress, tell: Callable[[object], None]) -> None:
        self._folder, self._progress, self._tell = folder, progress, tell
        if not (folder.path / ANALYSIS_FILE).is_file():
            raise InputError(
                f"{folder.path} has no {ANALYSIS_FILE}; put it back, or remove [analysis] from "
                "campaign.toml."
            )
        self.posterior = Posterior(read_yaml(folder.path / ANALYSIS_FILE), folder.campaign)
        with folder.ledger.reading() as db:
            self.state = stored_values.SEARCH.get(db)
        if self.state.analysis != self.posterior.digest:  # Its runs still serve.
            self.state = SearchState(analysis=self.posterior.digest)

    @property
    def settings(self) -> AnalysisSettings:
        assert self._folder.campaign.settings.analysis is not None
        return self._folder.campaign.settings.analysis

    def rounds(self) -> Iterator[list[int]]:
        """Yield each round's tasks for the caller to get computed, until the search has ended."""
        while True:
            if waiting := self.waiting():
                yield waiting
            self.test_round()
            if self.is_accurate:
                return
            if why := self.why_stuck():
                self._tell(f"The search ends short of its goal, as {why}.")
                return
            self.queue_round()

    def next_round(self, size: int | None) -> list[int]:
        """Queue one round, unless one is unfinished, and return the tasks to wait for."""
        if not self.waiting():
            self.test_round()
            self.queue_round(size)
        return self.waiting()

    def waiting(self) -> list[int]:
        """The unfinished tasks at training points. At the very start, it queues the first tier."""
        if not self._training_points():
            self._tell(submission.submit_tier(self._folder, 1, time.time()))
        known = self._training_points()
        with self._folder.ledger.reading() as db:
            return tasks.unfinished_at(db, known)

    @property
    def is_accurate(self) -> bool:
        """Whether the last round's tests passed with room to spare, or the last two just did."""
        shares = [self._share(error) for error in self.state.errors[-2:]]
        return bool(shares and (shares[-1] <= _SAFETY or (len(shares) > 1 and max(shares) <= 1)))

    def _share(self, error: RoundError) -> float:
        """The worst of a round's errors, as a share of what is accepted."""
        return max(
            error.chi2 / self.settings.chi2,
            error.derived / _DERIVED_SCATTER,
            error.derived_bias / _DERIVED_BIAS,
        )

    def why_stuck(self) -> str | None:
        """A clause on why no further round would help or is allowed, if that is so."""
        if len(self._training_points()) >= self.settings.most_runs:
            return f"it has reached most_runs = {self.settings.most_runs} in campaign.toml"
        if self.state.rounds >= _MAX_ROUNDS:
            return f"it has not settled in {_MAX_ROUNDS} rounds"
        errors = self.state.errors
        with_third = [error for error in errors if _STALL_RUNS * error.runs <= errors[-1].runs]
        lately = min(map(self._share, errors[-2:]), default=0)
        if with_third and lately > max(_STALL_ERROR * self._share(with_third[-1]), _SAFETY):
            return "three times the runs have not lowered the error"
        return None

    def save(self, **changes: object) -> None:
        """Change the state, in the ledger too."""
        self.state = self.state.model_copy(update=changes)
        with self._folder.ledger.writing() as db:
            stored_values.SEARCH.set(db, self.state)

    def queue_round(self, size: int | None = None) -> None:
        """Draw the next round's points, widen the ranges to hold them, and queue them."""
        space, state = self._folder.campaign.trained_space, self.state
        runs = self._serve_rough_fit()
        seed = self._folder.campaign.settings.design.seed + len(self._training_points())
        chain = TemperedChain(
            self.posterior, list(space.varied), runs, np.array(state.walkers), seed
        )
        cloud, temperature = chain.tempered(moving=not state.errors, progress=self._progress)
        changes: dict[str, object] = {
            "walkers": chain.positions.tolist(),
            "rounds": state.rounds + 1,
        }
        straying = (Ellipsoid.around(runs, _HULL).squared_radius(cloud.varied) > 1).mean()
        least, tested = _least_runs(space), cloud.take(np.arange(0))
        if moving := temperature > TEMPERATURE or straying > _STRAYING:
            size, changes["errors"] = size or least, ()
        else:
            size = size or max(least + _TESTS // 2, round(_GROWTH * len(runs)))
            samples = chain.posterior(self._progress)
            tested = samples.take(np.arange(min(_TESTS, size, len(samples.sampled))))
            changes |= self._expectations(samples, tested, len(runs))
        near = runs[self._are_near(runs, cloud)]
        covered = np.vstack([near, tested.varied]) if len(near) else runs
        chosen = spread_out(cloud.varied, covered, size - len(tested.varied))
        drawn = [self._point(row) for row in (*tested.varied, *cloud.varied[chosen])]
        make_room(self._folder, drawn, self.posterior.limits())
        self.state = SearchState.model_validate(state.model_dump() | changes)
        submission.submit_round(self._folder, drawn, self.state, time.time())
        leave_out(self._folder, self._far_names(cloud))  # Only now are there others in their place.
        purpose = "to follow the posterior" if moving else "where the posterior is"
        self._tell(f"Round {self.state.rounds}: {counted(len(drawn), 'more run')} {purpose}.")

    def test_round(self) -> None:
        """Compare the last round's fit with the true runs at the samples that it drew."""
        tests, differences = self.state.tests, []
        for test, arrays in zip(
            tests, true_runs(self._folder, (t.name for t in tests)), strict=True
        ):
            if arrays:
                true = self.posterior.computed(self._folder.campaign, np.array(test.sample), arrays)
                differences.append(true - test.emulated)
        if len(differences) < _MIN_TESTS:
            self.save(tests=())
            return
        stds = np.array(self.state.derived_stds)
        errors = np.array(differences) / [0.5, *np.where(stds > 0, stds, np.inf)]
        errors = np.nan_to_num(errors, nan=_NO_VALUE).clip(-_NO_VALUE, _NO_VALUE)
        chi2, *derived = np.sqrt((errors**2).mean(axis=0)).tolist()
        error = RoundError(
            runs=self.state.tested_runs,
            chi2=chi2,
            derived=max(derived, default=0.0),
            derived_bias=float(np.abs(errors[:, 1:].mean(axis=0)).max(initial=0)),
        )
        start_in_posterior(self._folder.path, self.posterior.sampled, np.array(self.state.samples))
        self.save(tests=(), errors=(*self.state.errors, error))
        with self._folder.ledger.reading() as db:
            runs, seconds = work_done(db)
        of_derived = ""
        if error.derived:
            worst = self.posterior.derived[derived.index(error.derived)]
            of_derived = f", and {worst}, the worst derived value, by {error.derived:.1g} sigma"
        self._tell(
            f"From {error.runs} runs, chi^2 was off by {error.chi2:.2g} rms at {len(differences)} "
            f"new samples{of_derived}. So far: {runs} runs, "
            f"{seconds / 60:.1f} CPU minutes."
        )

    def _serve_rough_fit(self) -> Array:
        """Let the posterior take a fit to the runs so far, and return their varied values."""
        campaign, fit_inputs = self._folder.campaign, results_so_far(self._folder, self._progress)
        samples = next(iter(fit_inputs.values())).samples
        trained = samples.take(~samples.holdout).points
        if len(trained) < len(campaign.space.varied) + 2:
            raise InputError(
                f"CAMB gave results at only {counted(len(trained), 'point')}; 'emuherd status "
                f"{self._folder.path}' says why the others failed."
            )
        runs = np.array([[point[name] for name in campaign.space.varied] for point in trained])
        self.posterior.serve(rough_emulator(fit_inputs, within_reach(campaign.trained_space, runs)))
        return runs

    def _expectations(self, samples: Draws, tested: Draws, runs: int) -> dict[str, object]:
        """The state's entries for the posterior's samples, and for testing the first of them."""
        values = np.array([self.posterior.with_derived(sample) for sample in samples.sampled])
        values = np.nan_to_num(values, nan=_HUGE).clip(-_HUGE, _HUGE)
        tests = [
            PendingTest(name=submission.round_name(self._point(varied)), sample=x, emulated=found)
            for x, varied, found in zip(
                tested.sampled.tolist(), tested.varied, values.tolist(), strict=False
            )
        ]
        return {
            "samples": samples.sampled.tolist(),
            "derived_stds": central_widths(values[:, 1:]).tolist(),
            "tests": tests,
            "tested_runs": runs,
        }

    def _point(self, varied: Array) -> dict[str, float]:
        space = self._folder.campaign.space
        return dict(zip(space.varied, varied.tolist(), strict=True)) | space.fixed

    @staticmethod
    def _are_near(varied: Array, cloud: Draws) -> Array:
        return Ellipsoid.around(cloud.varied, _FAR).squared_radius(varied) <= 1

    def _far_names(self, cloud: Draws) -> list[str]:
        """The points to leave out: the owner's choice, and the search's own that lie far out.

        Those would only bend the fit. The nearest stay while it would have too few without them.
        """
        campaign, known = self._folder.campaign, self._training_points().values()
        own = [
            p for p in known if p.origin == points.POSTERIOR or (p.origin, p.tier) == ("design", 1)
        ]
        varied = np.array([[p.values[name] for name in campaign.space.varied] for p in own])
        radii = Ellipsoid.around(cloud.varied, _FAR).squared_radius(varied.reshape(len(own), -1))
        needed = _least_runs(campaign.space)
        far = [own[row].name for row in np.argsort(radii)[needed:] if radii[row] > 1]
        return [*far, *set(campaign.settings.training.leave_out) - {point.name for point in own}]

    def _training_points(self) -> Mapping[int, DesignPoint]:
        with self._folder.ledger.reading() as db:
            return {n: p for n, p in points.all_points(db).items() if p.role == Role.TRAINING}
