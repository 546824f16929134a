"""`emuherd accelerate`: from a Cobaya YAML to a chain that true runs confirm.

Each step first looks at what the folder has, so the same command goes on after any stop.
"""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from filelock import Timeout

from emuherd.errors import EmuherdError, InputError, counted
from emuherd.files import write_atomically
from emuherd.files.locks import file_lock
from emuherd_coordinator import running
from emuherd_coordinator.feedback.search import Search
from emuherd_coordinator.feedback.verifying import VERIFICATION_FILE, ChainVerdict, Verification
from emuherd_coordinator.inference import sampling
from emuherd_coordinator.inference.cobaya_calls import CannotResumeError, read_yaml, yaml_text
from emuherd_coordinator.inference.posterior import Posterior
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.starting.analysis import chain_options, read_input, with_emulator
from emuherd_coordinator.starting.start import start_from
from emuherd_coordinator.storage.folder import CAMPAIGN_FILE, Folder
from emuherd_coordinator.storage.relocation import (
    ANALYSIS_FILE,
    CHAIN_NAME,
    CHAINS,
    INPUT_FILE,
    follow_move,
)
from emuherd_coordinator.training.train import up_to_date

#: In standard deviations: how far true runs may move any mean.
_MOST_SHIFT = 0.05
_MOST_CHAINS = 4
#: These blocks of a YAML make the posterior.
_MODEL = ("theory", "likelihood", "params", "prior", "auto_params")


@dataclass(frozen=True)
class CheckedChain:
    """The last chain, what true runs say of it, and a clause for each way in which it fails."""

    run: sampling.SamplingResult
    verdict: ChainVerdict
    faults: list[str]


def open_analysis(
    source: Path, directory: Path, packages: Path | None, tell: Callable[[object], None]
) -> Folder:
    """Make the YAML's campaign, or open the one that an earlier call made from it."""
    if source.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{source} must be Cobaya's input, and end in .yaml; give it before DIR.")
    if not (directory / CAMPAIGN_FILE).exists():
        for note in start_from(directory, source, packages):
            tell(note)
    folder, info = Folder(directory), read_input(source, packages)
    follow_move(directory)
    before = read_yaml(directory / INPUT_FILE) if (directory / INPUT_FILE).is_file() else {}
    if not folder.campaign.settings.analysis or any(info.get(k) != before.get(k) for k in _MODEL):
        raise InputError(
            f"{directory} holds a campaign of another analysis; choose another folder."
        )
    _take_options(directory, info, before, tell)
    return folder


def _take_options(
    directory: Path, info: dict[str, Any], before: dict[str, Any], tell: Callable[[object], None]
) -> None:
    """Carry the sampler's options and the packages folder over, as they may change on the way."""
    analysis = read_yaml(directory / ANALYSIS_FILE)
    options, samplers = (
        (info.get("sampler") or {}).get("mcmc") or {},
        list(info.get("sampler") or ()),
    )
    if samplers != ["mcmc"]:
        tell(
            f"The sampler is {samplers[0] if samplers else 'not given'}; mcmc takes its place, as "
            "the emulator answers only around the posterior."
        )
    if options.get("temperature", 1) != 1:
        tell("The chain runs at a temperature of 1, as only such a chain can be verified.")
    found = ((analysis.get("sampler") or {}).get("mcmc") or {}).items()
    start = {key: value for key, value in found if key.startswith("covmat")}
    packages = {key: info[key] for key in ("packages_path",) if key in info}
    changed = analysis | packages | {"sampler": {"mcmc": chain_options(info) | start}}
    for name, old, new in (
        (ANALYSIS_FILE, analysis, changed),
        (INPUT_FILE, before, before | packages),
    ):
        if new != old:
            write_atomically(directory / name, yaml_text(new).encode())


class Acceleration:
    """The steps of `emuherd accelerate` in one campaign."""

    def __init__(
        self, folder: Folder, cores: int, progress: Progress, tell: Callable[[object], None]
    ) -> None:
        self._folder, self._cores, self._progress, self._tell = folder, cores, progress, tell
        self._input = read_yaml(folder.path / INPUT_FILE)
        self._prefix = folder.path.resolve() / CHAINS / CHAIN_NAME

    def run(self) -> CheckedChain:
        """Search, train, sample and verify, until a chain passes or more runs can't help."""
        self._folder.check_writable()
        try:
            with file_lock(self._folder.path / ".accelerating.lock").acquire(timeout=0):
                search = Search(self._folder, self._progress, self._tell)
                self._check_unedited(search)
                return self._until_verified(search)
        except Timeout:
            raise EmuherdError(
                f"Another 'emuherd accelerate' is at work in {self._folder.path}."
            ) from None

    def _check_unedited(self, search: Search) -> None:
        """Refuse to confirm, in the input's name, the posterior of an edited analysis.yaml."""
        path = self._folder.path / ANALYSIS_FILE
        replaced = self._input["theory"].keys() - read_yaml(path)["theory"].keys()
        if len(replaced) == 1:
            original = with_emulator(self._input, replaced.pop(), self._folder.path)
            if Posterior(original, self._folder.campaign).digest == search.posterior.digest:
                return
        raise InputError(
            f"{path} has other priors, likelihoods or theories than your YAML; undo that edit, or "
            "go on with 'emuherd run', 'sample' and 'verify'."
        )

    def _until_verified(self, search: Search) -> CheckedChain:
        while True:
            for waiting in search.rounds():
                self._compute(waiting)
            if not search.state.samples:
                raise EmuherdError(
                    f"No posterior was found, as {search.why_stuck()}; give each parameter a 'ref' "
                    "near its best fit."
                )
            run = self._sample(search)
            outcome, mendable = self._verify(run, search)
            failed = search.state.failed_checks + 1
            if not mendable or search.why_stuck() or failed >= _MOST_CHAINS:
                return outcome
            self._tell(f"The chain fails its check, as {outcome.faults[0]}. More runs follow.")
            search.state = search.state.model_copy(update={"failed_checks": failed})
            search.queue_round()

    def _compute(self, waiting: Collection[int]) -> None:
        running.compute_or_await(self._folder, waiting, self._cores, self._progress, self._tell)

    def _sample(self, search: Search) -> sampling.SamplingResult:
        """Train if need be, and run the chain of that emulator to its end."""
        version = up_to_date(self._folder) or running.train_emulator(self._folder, self._progress)
        if search.state.chain_version != version.number:
            self._set_chain_aside("it is from another emulator or command")
            search.save(chain_version=version.number)
        self._tell(f"Sampling with the emulator of {counted(version.summary.models, 'run')}.")
        self._folder.updated_emulator()
        info = read_yaml(self._folder.path / ANALYSIS_FILE) | {"debug": logging.ERROR}
        sample = partial(sampling.sample, info, self._prefix, force=False, progress=self._progress)
        try:
            return sample()
        except CannotResumeError:
            self._set_chain_aside("it can't go on as things stand now")
            return sample()

    def _set_chain_aside(self, reason: str) -> None:
        """Move any chain, with its verification, to a folder of its own."""
        files = [*self._prefix.parent.glob(f"{CHAIN_NAME}.*")]
        if files:
            places = (self._prefix.with_name(f"earlier-{number}") for number in count(1))
            (place := next(place for place in places if not place.exists())).mkdir()
            for file in (*self._folder.path.glob(VERIFICATION_FILE), *files):
                file.rename(place / file.name)
            self._tell(f"The chain that was there is now in {place}, as {reason}.")

    def _verify(self, run: sampling.SamplingResult, search: Search) -> tuple[CheckedChain, bool]:
        """Check the chain, and also return whether it has faults that more runs may mend."""
        verification = Verification(self._folder, run.chain, search.settings.checks)
        self._compute(verification.queue())
        verdict, accepted = verification.verdict(), search.settings.chi2
        faults = ["an edge of the trained region cuts it"] if verification.cuts else []
        if verdict.chi2_rms > accepted:
            faults.append(f"its chi^2 is off by {verdict.chi2_rms:.2g} rms, over {accepted:g}")
        if verdict.largest_shift > _MOST_SHIFT * max(accepted / 0.1, 1):
            faults.append(f"true runs move a mean by {verdict.largest_shift:.2g} sigma")
        mendable, direct = bool(faults), None
        if failed := verification.failures():
            faults.append(f"CAMB fails at {failed} of its samples, which it would have rejected")
        if not faults:
            direct, derived = verification.against_cobayas_camb(self._input)
            if derived > _MOST_SHIFT:
                faults.append(f"Cobaya's own camb derives a value that is {derived:.2g} sigma off")
            if not abs(direct) <= accepted:
                faults.append(f"Cobaya's own camb gives a chi^2 that is {direct:.2g} off the job's")
        verification.write(
            verdict,
            job_less_cobaya_chi2=direct,
            r_minus_1=run.r_minus_1 if run.r_minus_1 < float("inf") else None,
            converged=run.converged,
            passed=not faults,
        )
        return CheckedChain(run, verdict, faults), mendable
