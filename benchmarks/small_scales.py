"""The nested boxes and their emulator, beside the references and beside what users pick today.

    pip install MiraTitanHMFemulator
    python benchmarks/small_scales.py fiducial --table nonlinear_pk.csv --keep FOLDER
    python benchmarks/small_scales.py emulator --table nonlinear_pk.csv [--emulator NAME]
    python benchmarks/small_scales.py referee --table nonlinear_pk.csv  # Needs gokunemu

The table is CosmicEmu's, with columns model, z, k and p_total. `fiducial` takes 16 CPU minutes, and
keeps its runs in FOLDER.
"""

import argparse
from pathlib import Path

import MiraTitanHMFemulator
import numpy as np
from harness import FIDUCIAL, TEMPLATE, Graph, Universe, verdict
from scipy.interpolate import CubicSpline, RectBivariateSpline

import emuherd
from emuherd.baselines.nonlinear import nonlinear_power
from emuherd.baselines.structure import simulated_mass_function
from emuherd.cosmology import with_neutrinos
from emuherd_worker.treepm import simulate

MODELS, Z = TEMPLATE["holdout"], np.array([0, 1.006])
#: Up to each k, the largest rms and single difference, in percent.
TARGETS = {1: (1.5, 4), 5: (2.5, 8)}
EDGES = np.geomspace(5e12, 5e14, 11)
SPHERES = np.geomspace(2e13, 5e14, 15)
#: The fiducial model's own budget.
MORE = {"large_box": 2, "medium_box": 4, "small_box": 2}
LIGHT, LINEAR = 0.003, emuherd.load("mira-titan-linear")
#: A diagnosis, and no result: ours, had its runs started from (1 - f_nu)^2 times their spectrum.
WEIGHTED = "With the weighted start"


def cosmic_emu(path, name):
    table = np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")
    table = table[(table["model"] == name) & (table["k"] >= 0.01) & (table["k"] <= 5)]
    rows = [table[np.isclose(table["z"], each)] for each in Z]
    return rows[0]["k"], np.transpose([each["p_total"] for each in rows])


def mira_titan_spheres(point, mass):
    names = {"omega_m": "Ommh2", "omega_b": "Ombh2", "omega_nu": "Omnuh2", "ns": "n_s", "h": "h"}
    names |= {"sigma8": "sigma_8", "w0": "w_0", "wa": "w_a"}
    theirs, h = {names[key]: value for key, value in point.items()}, point["h"]
    return MiraTitanHMFemulator.Emulator().predict(theirs, 0.0, mass * h, False)[0][0] * h**3


def in_bins(function, edges):
    """The mean of dn/dlnM over each bin."""
    steps = (np.arange(10) + 0.5) / 10
    mass = edges[:-1, None] * (edges[1:] / edges[:-1])[:, None] ** steps
    return function(mass.ravel()).reshape(mass.shape).mean(axis=1)


def baseline(point, *, spheres):
    def function(mass):
        return np.exp(simulated_mass_function(mass, Z[:1], spheres=spheres)(point)[0][:, 0])

    return function


def score_spectra(name, k, ratios):
    for kmax, (rms, most) in TARGETS.items():
        errors = 100 * np.abs(np.asarray(ratios)[:, k <= kmax] - 1)
        found = np.sqrt(np.mean(errors**2)), errors.max()
        met = found[0] <= rms and found[1] <= most
        verdict(
            f"{name}, to k = {kmax}", "{:.2f}%, {:.2f}%".format(*found), f"{rms}%, {most}%", met
        )


def score_groups(name, found, errors):
    ratios = found / in_bins(lambda m: Universe(FIDUCIAL, [0]).mass_function(m)[:, 0], EDGES)
    misses, allowed = 100 * (ratios - 1), 5 + 200 * ratios * errors / found
    worst = np.argmax(np.abs(misses) / allowed)
    figure, met = f"{misses[worst]:+.1f}%", (np.abs(misses) <= allowed).all()
    verdict(f"{name} against Bhattacharya, worst bin", figure, f"{allowed[worst]:.1f}%", met)
    print("   ", " ".join(f"{each:+.1f}" for each in misses))


def score_spheres(name, ratios):
    rms = 100 * np.sqrt(np.mean(np.subtract(ratios, 1) ** 2))
    verdict(f"{name} against MiraTitanHMFemulator", f"{rms:.1f}% rms", "10%", rms <= 10)


def others(point, k):
    return {
        "The baseline": np.exp(nonlinear_power(k, Z, total=True)(point)[0]),
        "HMcode": Universe(point, Z).fitted_power(k),
    }


def cold_share(point):
    return 1 - point["omega_nu"] / point["omega_m"]


def amplitude_slope(predictor, point, **axes):
    """Against sigma8, in logarithms."""
    return point["sigma8"] * predictor.jacobian(point, **axes)["sigma8"] / predictor(point, **axes)


def fiducial(options):
    options.keep.mkdir(parents=True, exist_ok=True)
    changes = {name: {"realisations": count} for name, count in MORE.items()}
    changes |= {name: {"mass": [5e12, 5e14]} for name in ("halos", "fine_halos")}
    graph = Graph(FIDUCIAL, options.keep, **changes)
    k, truth = cosmic_emu(options.table, "M000")
    known_k, known_z = (a.values for a in graph.jobs["spectra"].outputs["nonlinear_pk"].axes)
    power = np.log(graph["fine_spectra"]["nonlinear_pk"])
    found = np.exp(RectBivariateSpline(np.log(known_k), known_z, power)(np.log(k), Z))
    for name, each in ({"The simulations": found} | others(FIDUCIAL, k)).items():
        score_spectra(name, k, [each / truth])

    counted = graph["fine_halos"]
    score_groups("Counted groups", counted["fof_binned"][:, 0], counted["fof_binned_error"][:, 0])
    score_groups("Their baseline", in_bins(baseline(FIDUCIAL, spheres=False), EDGES), 0)
    theirs = in_bins(lambda mass: mira_titan_spheres(FIDUCIAL, mass), EDGES[3:])
    score_spheres("Counted spheres", counted["so_binned"][3:, 0] / theirs)
    score_spheres("Their baseline", in_bins(baseline(FIDUCIAL, spheres=True), EDGES[3:]) / theirs)


def emulator(options):
    loaded, spectra, spheres = emuherd.load(options.emulator), {}, {}
    for model, point in MODELS.items():
        k, truth = cosmic_emu(options.table, model)
        ours = {"The emulator": loaded["nonlinear_pk"](point, k=k, z=Z)}
        slopes = [
            amplitude_slope(loaded[n], point, k=k, z=Z) for n in ("nonlinear_pk", "linear_pk")
        ]
        ours[WEIGHTED] = ours["The emulator"] * cold_share(point) ** np.subtract(*slopes)
        for name, each in (ours | others(point, k)).items():
            spectra.setdefault(name, []).append(each / truth)
        theirs = mira_titan_spheres(point, SPHERES)
        emulated, at = loaded["so_mass_function"], {"mass": SPHERES, "z": 0}
        for name, each in {
            "Emulated spheres": (found := emulated(point, **at)),
            WEIGHTED: found * cold_share(point) ** amplitude_slope(emulated, point, **at),
            "Their baseline": baseline(point, spheres=True)(SPHERES),
        }.items():
            spheres.setdefault(name, []).append(each / theirs)
    light = [point["omega_nu"] < LIGHT for point in MODELS.values()]
    for name, each in spectra.items():
        score_spectra(name, k, each)
        score_spectra(f"  the {sum(light)} with omega_nu under {LIGHT}", k, np.array(each)[light])
    for name, each in spheres.items():
        score_spheres(name, each)
        score_spheres(f"  those {sum(light)}", np.array(each)[light])
    groups = loaded["fof_mass_function"]
    found = in_bins(lambda mass: groups(FIDUCIAL, mass=mass, z=0), EDGES)
    score_groups("Emulated groups", found, 0)
    score_groups("Their baseline", in_bins(baseline(FIDUCIAL, spheres=False), EDGES), 0)


def referee(options):
    """Beside an emulator whose simulations perturb neutrinos, as far as its ranges go."""
    from gokunemu import MatterPowerEmulator

    theirs, ours = MatterPowerEmulator(), emuherd.load(options.emulator)["nonlinear_pk"]
    amplitude, shown = LINEAR["As"], np.array([0.25, 1, 3])

    def goku(point, k):
        h, shared = point["h"], {name: point[name] for name in ("ns", "w0", "wa")}
        own = {"Om": point["omega_m"] / h**2, "Ob": point["omega_b"] / h**2, "hubble": h}
        own |= {"As": float(amplitude(point)), "mnu": 93.14 * point["omega_nu"], "redshifts": Z}
        known, power = theirs.get_matter_power(**shared, **own)
        return np.exp(CubicSpline(np.log(known * h), np.log(power[0].T / h**3))(np.log(k)))

    def show(label, ratios):
        print(f"{label:<44}", " ".join(f"{100 * (each - 1):+5.1f}%" for each in ratios.T.flat))

    print(f"Over GokuNEmu, at k = {shown.tolist()} for z = 0, then for z = 1.006")
    for name in ("M000", "E010", "E003", "E002"):  # E002's Omega_b is 2% below its range.
        (k, truth), point = cosmic_emu(options.table, name), MODELS[name]
        at, mass = k.searchsorted(shown), f"{93.14 * point['omega_nu']:.2f} eV"
        show(f"{name}, {mass}: ours", ours(point, k=k[at], z=Z) / goku(point, k[at]))
        show(f"{name}, {mass}: CosmicEmu", truth[at] / goku(point, k[at]))

    # Runs of the same phases, as the emulator's own errors would blur this.
    massless, massive = (FIDUCIAL | {"h": 0.68, "omega_nu": m / 93.14} for m in (0.0, 0.55))
    base, response = paired_power(massless, shown), goku(massive, shown) / goku(massless, shown)
    show("Our runs' response to 0.55 eV", paired_power(massive, shown) / base / response)
    weighted = paired_power(massive, shown, cold_share(massive) ** 2)
    show(WEIGHTED, weighted / base / response)


def paired_power(point, k, start=1.0):
    """Of all matter, from one pair of runs whose linear spectrum is times `start`."""
    cold, total = LINEAR["linear_pk_cb"], LINEAR["linear_pk"]
    size = {"particles": 80, "box": 162.5, "steps": 32, "bend": 0.1, "seed": 1, "threads": 2}
    given = point, cold.axes["k"], start * cold(point, z=0)
    runs = [simulate(*given, **size, redshifts=Z, flipped=each).spectra for each in (False, True)]
    grown = runs[0].linear[0] / runs[0].linear[0, 0] * start
    boost = np.mean([each.power for each in runs], axis=0) / grown
    boost /= cold(point, k=runs[0].k, z=0)[:, None]
    weights = np.exp(-((np.log(runs[0].k / k[:, None]) / 0.2) ** 2) / 2)
    boost = np.exp(weights @ np.log(boost) / weights.sum(axis=1, keepdims=True))
    cold, total = cold(point, k=k, z=Z), total(point, k=k, z=Z)
    return with_neutrinos(point, boost * cold, cold, total)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (fiducial, emulator, referee)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--table", type=Path, required=True)
    parser.add_argument("--keep", type=Path, default=Path("fiducial-runs"))
    parser.add_argument("--emulator", default="mira-titan-nonlinear")
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options)
