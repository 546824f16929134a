"""`emuherd sample`: run a Cobaya YAML to convergence, and draw its triangle plot."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emuherd.errors import InputError
from emuherd_coordinator.inference import cobaya_calls
from emuherd_coordinator.inference.chains import BURN_IN, Chain, read_chain
from emuherd_coordinator.inference.triangle import draw_triangle, quiet_getdist
from emuherd_coordinator.storage.relocation import rewrite_after_move

# isort: split
import cobaya
import getdist

_LOW_ELL = "emuherd.cobaya.PlanckLowEll"
_SAMPLES_CHECKED = 20


@dataclass(frozen=True)
class SamplingResult:
    """A finished chain, its files, and what to tell the user about it.

    Attributes
    ----------
    names
        The parameters that vary: the sampled ones, then the derived ones.
    r_minus_1
        Gelman and Rubin's statistic. It is infinite before its first measurement.
    cuts
        Sentences on the edges of the emulator's region that cut off the posterior.
    """

    chain: Chain
    prefix: Path
    plot: Path
    names: list[str]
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


def sample(info: dict[str, Any], prefix: Path, *, force: bool) -> SamplingResult:
    """Run a chain and plot it. One that is there already is resumed, unless `force` is given."""
    table = Path(f"{prefix}.1.txt")
    resume = not force and table.is_file() and table.stat().st_size > 0
    if resume:
        _check_unchanged(read_chain(prefix))
        rewrite_after_move(Path(f"{prefix}.updated.yaml"))  # Cobaya compares the two.
    with cobaya_calls.calling_cobaya():
        _, sampler = cobaya.run(info, output=str(prefix), force=not resume, resume=resume)
        chain, parameters = read_chain(prefix), sampler.model.parameterization
        names = chain.varying([*parameters.sampled_params(), *parameters.derived_params()])
        drawn = [name for name in names if name in parameters.sampled_params() or name == "H0"]
    with quiet_getdist():
        settings = {"ignore_rows": BURN_IN}
        samples = getdist.loadMCSamples(str(prefix.resolve()), no_cache=True, settings=settings)
    plot = draw_triangle(samples, drawn, prefix)
    cuts = chain.cuts(cobaya_calls.open_model(chain.info))
    return SamplingResult(chain, prefix, plot, names, sampler.Rminus1_last, sampler.converged, cuts)


def _check_unchanged(chain: Chain) -> None:
    """Refuse to resume a chain whose emulator has changed, which Cobaya can't see in the YAML."""
    model = cobaya_calls.open_model(chain.info)
    if cobaya_calls.emulator_theory(model):
        for row in chain.weighted_rows(_SAMPLES_CHECKED):
            chain.reevaluate(model, row)
