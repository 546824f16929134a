"""`emuherd sample`: run a Cobaya YAML to convergence, and draw its triangle plot."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emuherd.errors import InputError
from emuherd_coordinator.inference.chains import BURN_IN, Chain, read_chain
from emuherd_coordinator.inference.models import emulator_theory, read_yaml, speaking_plainly

# isort: split
import cobaya
import getdist
from getdist import plots

ANALYSES = Path(__file__).parent / "analyses"
_LOW_ELL = "emuherd.cobaya.PlanckLowEll"


@dataclass(frozen=True)
class Posterior:
    chain: Chain
    prefix: Path
    plot: Path
    #: The sampled parameters, and H0 if the chain has it.
    names: list[str]
    #: Gelman and Rubin's, where the sampler measures it.
    r_minus_1: float | None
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
    with speaking_plainly():
        _, sampler = cobaya.run(info, output=str(prefix), force=force, resume=not force)
        names = list(sampler.model.parameterization.sampled_params())
        chain = read_chain(prefix)
        names += ["H0"] if "H0" in chain.columns and "H0" not in names else []
        samples = getdist.loadMCSamples(
            str(prefix.resolve()), no_cache=True, settings={"ignore_rows": BURN_IN}
        )
        plotter = plots.get_subplot_plotter(subplot_size=1.6)
        plotter.triangle_plot(samples, names, filled=True)
        plot = prefix.with_name(f"{prefix.name}.png")
        plotter.export(str(plot), dpi=110)
    theory = emulator_theory(sampler.model)
    cuts = list(theory.edges.cutting().values()) if theory else []
    return Posterior(chain, prefix, plot, names, getattr(sampler, "Rminus1_last", None), cuts)
