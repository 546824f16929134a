"""`emuherd sample`: run a Cobaya YAML to convergence."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emuherd.errors import InputError
from emuherd_coordinator.inference import cobaya_calls
from emuherd_coordinator.inference.chains import Chain, read_chain
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.storage.relocation import rewrite_after_move

# isort: split
import cobaya

_LOW_ELL = "emuherd.cobaya.PlanckLowEll"
_SAMPLES_CHECKED = 20
_USUAL_R_MINUS_1, _SECONDS_BETWEEN_LOOKS = 0.01, 2


@dataclass(frozen=True)
class SamplingResult:
    """A finished chain, its files, and what to tell the user about it.

    Attributes
    ----------
    names
        The parameters that vary: the sampled ones, then the derived ones.
    drawn
        Those of them that a triangle plot shows.
    r_minus_1
        Gelman and Rubin's statistic. It is infinite before its first measurement.
    cuts
        Sentences on the edges of the emulator's region that cut off the posterior.
    """

    chain: Chain
    prefix: Path
    names: list[str]
    drawn: list[str]
    r_minus_1: float
    converged: bool
    cuts: list[str]


def read_analysis(source: str, packages: Path | None, low_ell: Path | None) -> dict[str, Any]:
    """Cobaya's input from a file or a ready-made analysis, with any data folders filled in."""
    ready = {file.stem: file for file in Path(__file__).with_name("analyses").glob("*.yaml")}
    path = Path(source) if Path(source).is_file() else ready.get(source)
    if path is None:
        raise InputError(
            f"There is no file {source}; give a YAML, or {' or '.join(sorted(ready))}."
        )
    info = cobaya_calls.read_yaml(path)
    if list(info.get("sampler") or ()) != ["mcmc"]:
        raise InputError(f"The sampler in {source} is not 'mcmc'; give others to cobaya-run.")
    if packages:
        info["packages_path"] = str(packages.resolve())
    if low_ell:
        if _LOW_ELL not in info.get("likelihood", {}):
            raise InputError(f"{source} doesn't use {_LOW_ELL}; leave out --low-ell.")
        options = info["likelihood"][_LOW_ELL] or {}
        info["likelihood"][_LOW_ELL] = options | {"path": str(low_ell.resolve())}
    return info


def sample(
    info: dict[str, Any], prefix: Path, *, force: bool, progress: Progress | None = None
) -> SamplingResult:
    """Run a chain. One that is there already is resumed, unless `force` is given."""
    for spec in (info.get("params") or {}).values():
        prior = spec.get("prior") if isinstance(spec, dict) else None
        if isinstance(prior, dict) and not prior.keys() & {"min", "max", "loc", "scale"}:
            prior["loc"] = 0  # It is the default, and GetDist can't read the chain without it.
    table = Path(f"{prefix}.1.txt")
    resume = not force and table.is_file() and _drop_cut_line(table) > 1
    if resume:
        try:
            _check_unchanged(read_chain(prefix))
        except InputError as error:
            raise cobaya_calls.CannotResumeError(str(error)) from None
        rewrite_after_move(Path(f"{prefix}.updated.yaml"))  # Cobaya compares the two.
    with cobaya_calls.calling_cobaya(), _reporting(prefix, info, progress):
        with _marked_unfinished(prefix):
            _, sampler = cobaya.run(info, output=str(prefix), force=not resume, resume=resume)
        chain, parameters = read_chain(prefix), sampler.model.parameterization
        names = chain.varying([*parameters.sampled_params(), *parameters.derived_params()])
        drawn = [name for name in names if name in parameters.sampled_params() or name == "H0"]
    cuts = chain.cuts(cobaya_calls.open_model(chain.info))
    return SamplingResult(
        chain, prefix, names, drawn, sampler.Rminus1_last, sampler.converged, cuts
    )


@contextmanager
def _marked_unfinished(prefix: Path) -> Iterator[None]:
    """Keep a file beside the chain until the block has ended well.

    Cobaya's checkpoint says "converged" before the last minute's samples are written, which may be
    nearly all. So after a kill it is deleted, and convergence is tested anew on what is there.
    """
    marker = Path(f"{prefix}.unfinished")
    if marker.exists():
        Path(f"{prefix}.checkpoint").unlink(missing_ok=True)
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()
    yield
    marker.unlink()


@contextmanager
def _reporting(prefix: Path, info: Mapping[str, Any], progress: Progress | None) -> Iterator[None]:
    """While the block runs, report R - 1 from Cobaya's file. It falls as 1 / the chain's length."""
    goal = (info["sampler"]["mcmc"] or {}).get("Rminus1_stop", _USUAL_R_MINUS_1)
    ended = threading.Event()

    def watch(report: Progress) -> None:
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            with suppress(OSError, ValueError, IndexError, ZeroDivisionError):
                steps, _, _, last, *_ = (
                    Path(f"{prefix}.progress").read_text().splitlines()[-1].split()
                )
                detail = f"{float(steps):.0f} steps, R - 1 = {float(last):.2g}"
                report("Sampling", min(goal / float(last), 0.99), 1, detail)

    if progress:
        threading.Thread(target=watch, args=[progress], daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _drop_cut_line(table: Path) -> int:
    """Remove a last line that a kill has cut short, and return how many lines are left."""
    with table.open("rb+") as file:
        lengths = [len(line) for line in file if line.endswith(b"\n")]
        file.truncate(sum(lengths))
    return len(lengths)


def _check_unchanged(chain: Chain) -> None:
    """Refuse to resume a chain whose emulator has changed, which Cobaya can't see in the YAML."""
    model = cobaya_calls.open_model(chain.info)
    if cobaya_calls.emulator_theory(model):
        for row in chain.weighted_rows(_SAMPLES_CHECKED):
            chain.reevaluate(model, row)
