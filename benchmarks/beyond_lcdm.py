"""`beyond-lcdm` against Cobaya's own `camb` at ACT's accuracy, near the peak of today's data.

pip install candl-like
python benchmarks/beyond_lcdm.py FOLDER --packages-path DIR [--neutrinos 1] [--points 25]

The data are Planck's spectra and lensing, ACT's spectra, DESI's BAO and Union3, with calibrations
of 1. All ten parameters are free. FOLDER keeps the points and CAMB's chi^2, which are made once.
"""

import json
from pathlib import Path

from harness import ROOT, argument_parser, verdict

# isort: split
import numpy as np

import emuherd
from emuherd_coordinator.inference.cobaya_calls import THEORY, open_model, read_yaml
from emuherd_coordinator.inference.samplers.tempering import points_near_peak, walker_count
from tests.campaigns import unwatched

PLAIN = ("planck_2018_highl_plik.TTTEEE_lite_native", "planck_2018_lensing.native")
PLAIN += ("emuherd.cobaya.PlanckLowEll", "bao.desi_dr2", "sn.union3")


def analysis(space, packages, neutrinos):
    """Cobaya's input for `camb`, with flat priors over the emulator's ranges."""
    info = read_yaml(ROOT / "examples" / "act_dr6.yaml")
    settings = {"num_massive_neutrinos": neutrinos, "dark_energy_model": "ppf", "lmax": 9000}
    info["theory"]["camb"]["extra_args"] |= settings
    act = info["likelihood"]["act"]
    act["data_set_file"] = str(packages / Path(act["data_set_file"]).relative_to("packages"))
    params = {name: {"prior": list(span.range)} for name, span in space.varied.items()}
    params["logA"]["drop"] = params["theta_MC_100"]["drop"] = True
    params["As"] = info["params"]["As"]
    params["cosmomc_theta"] = "lambda theta_MC_100: theta_MC_100 / 100"
    return {
        "theory": info["theory"],
        "likelihood": info["likelihood"] | dict.fromkeys(PLAIN),
        "params": params | {"A_planck": 1, "A_act": 1, "P_act": 1},
        "packages_path": str(packages),
    }


def near_the_peak(model, space, count):
    def varied(points):
        return [{name: point[name] for name in space.varied} for point in points]

    def loglike(places):
        allowed, found = space.allows(places), np.full(len(places), -np.inf)
        found[allowed] = [model.logpost(point) for point in varied(space.points(places[allowed]))]
        return found

    start = [space.to_unit(point) for point in space.sample(walker_count(len(space.varied)), 5)]
    return varied(space.points(points_near_peak(loglike, np.array(start), count, 5, unwatched)))


def chi_squared(model, points):
    """With a row for each point, and a column for each likelihood."""
    return -2 * np.array([model.loglikes(point, return_derived=False) for point in points])


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--packages-path", type=Path, required=True)
    parser.add_argument("--neutrinos", type=int, choices=(1, 3), default=3)
    parser.add_argument("--points", type=int, default=25)
    parser.add_argument("--emulator", default="beyond-lcdm")
    options = parser.parse_args()
    space = emuherd.load(options.emulator).space
    info = analysis(space, options.packages_path.resolve(), options.neutrinos)
    theory = {THEORY: info["theory"]["camb"] | {"emulator": options.emulator}}
    emulated = open_model(info | {"theory": theory})
    kept = options.folder / f"{options.neutrinos}-neutrinos-{options.points}.json"
    if not kept.exists():
        points = near_the_peak(emulated, space, options.points)
        options.folder.mkdir(exist_ok=True)
        kept.write_text(json.dumps([points, chi_squared(open_model(info), points).tolist()]))
    points, true = json.loads(kept.read_text())
    errors = chi_squared(emulated, points) - true
    print(f"CAMB's chi^2 spans {np.ptp(np.sum(true, axis=1)):.0f} over {len(points)} points")
    for name, column in zip(emulated.likelihood, errors.T, strict=True):
        print(f"{name:<45} mean {column.mean():+.3f}, standard deviation {column.std():.3f}")
    rms, largest = np.sqrt(np.mean(errors.sum(axis=1) ** 2)), np.abs(errors.sum(axis=1)).max()
    verdict("The rms error of chi^2", f"{rms:.3f}", "0.1", rms <= 0.1)
    verdict("The largest error of chi^2", f"{largest:.3f}", "0.25", largest <= 0.25)


if __name__ == "__main__":
    main()
