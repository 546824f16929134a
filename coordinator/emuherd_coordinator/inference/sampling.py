"""`emuherd sample`: run a Cobaya YAML to convergence, and draw its triangle plot."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emuherd.errors import InputError
from emuherd_coordinator.inference.bridge import (
    emulator_theory,
    open_model,
    read_yaml,
    speaking_plainly,
)
from emuherd_coordinator.inference.chains import BURN_IN, Chain, read_chain
from emuherd_coordinator.inference.triangle import draw_triangle
from emuherd_coordinator.storage.relocation import rewrite_after_move

# isort: split
import cobaya
import getdist

ANALYSES = Path(__file__).parent / "analyses"
_LOW_ELL = "emuherd.cobaya.PlanckLowEll"
_SAMPLES_REPEATED = 20


@dataclass(frozen=True)
class Posterior:
    chain: Chain
    prefix: Path
    plot: Path
    #: The sampled parameters, then the derived ones.
    names: list[str]
    #: Gelman and Rubin's; infinite before its first measurement.
    r_minus_1: float
    converged: bool
    #: Sentences on the edges of the emulator's region that cut it.
    cuts: list[str]


def read_analysis(source: str, packages: Path | None, low_ell: Path | None) -> dict[str, Any]:
    ready = {each.stem: each for each in ANALYSES.glob("*.yaml")}
    path = Path(source) if Path(source).is_file() else ready.get(source)
    if path is None:
        raise InputError(
            f"There is no file {source}; give a YAML, or {' or '.join(sorted(ready))}."
        )
    info = read_yaml(path)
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


def sample(info: dict[str, Any], prefix: Path, *, force: bool) -> Posterior:
    """A chain that is there already goes on from where it stopped, unless `force` replaces it."""
    table = Path(f"{prefix}.1.txt")
    resume = not force and table.is_file() and table.stat().st_size > 0
    if resume:
        _check_unchanged(read_chain(prefix))
        rewrite_after_move(Path(f"{prefix}.updated.yaml"))  # Cobaya compares the two.
    with speaking_plainly():
        _, sampler = cobaya.run(info, output=str(prefix), force=not resume, resume=resume)
        chain, parameters = read_chain(prefix), sampler.model.parameterization
        names = chain.varying([*parameters.sampled_params(), *parameters.derived_params()])
        drawn = [name for name in names if name in parameters.sampled_params() or name == "H0"]
    with speaking_plainly(quiet=True):
        settings = {"ignore_rows": BURN_IN}
        samples = getdist.loadMCSamples(str(prefix.resolve()), no_cache=True, settings=settings)
    plot = draw_triangle(samples, drawn, prefix)
    cuts = chain.cuts(open_model(chain.info))
    return Posterior(chain, prefix, plot, names, sampler.Rminus1_last, sampler.converged, cuts)


def _check_unchanged(chain: Chain) -> None:
    """Cobaya compares only the YAMLs, and a campaign's emulator changes under the same name."""
    model = open_model(chain.info)
    if emulator_theory(model):
        for row in chain.fair_rows(_SAMPLES_REPEATED):
            chain.repeat(model, row)
