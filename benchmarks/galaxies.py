"""Galaxies: the pair counter, the hosts, and one full-size box.

pairs         Counts and times beside Corrfunc, which must be installed. One minute.
completeness  Host halos against those of a run with eight times the particles. Two minutes.
box           A box of the template's size: Kaiser's ratios, and Dark Emulator. Five minutes.
emulator      A campaign's emulator: its hold-out, Dark Emulator, and the time of one wp.
"""

import os
import time
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import emuherd
from emuherd.jobs import axes
from emuherd.jobs.simulations.hosts import COMPLETE_FROM
from emuherd.physics.growth import growth
from emuherd.physics.names import HOD_PARAMETERS, MATTER_PARAMETERS
from emuherd_worker import galaxies, treepm
from emuherd_worker.galaxies.correlation import SeparationBins, edges_around
from emuherd_worker.galaxies.expectation import Expectation
from emuherd_worker.galaxies.occupation import Hod
from emuherd_worker.galaxies.tabulation import Scales

FIDUCIAL = dict(zip(MATTER_PARAMETERS, (0.1335, 0.02258, 0.8, 0.71, 0.963, -1, 0, 0), strict=True))
SPACING, Z, EDGES = 325 / 256, 0.55, np.geomspace(0.3, 30, 13)
K = np.geomspace(2e-4, 18, 500)


def fastest(count, *arguments, **options):
    seconds = []
    for _ in range(5):
        start = time.process_time()
        counted = count(*arguments, **options)
        seconds.append(time.process_time() - start)
    return min(seconds), counted


def clustered(count, box):
    """Random centres, of which a tenth have two companions each, about 0.5 Mpc away."""
    rng = np.random.default_rng(0)
    centres = rng.uniform(0, box, (count - count // 6, 3))
    companions = centres[: count // 12 + 1].repeat(2, axis=0)[: count // 6]
    return np.vstack([centres, companions + rng.normal(0, 0.3, companions.shape)]) % box


def pairs():
    from Corrfunc import theory

    for count, box in ((20_000, 480.0), (200_000, 1030.0), (200_000, 480.0), (20_000, 200.0)):
        points = clustered(count, box)
        columns = [np.ascontiguousarray(column) for column in points.T]
        cases = {
            "xi": ({}, (theory.xi, box, 1, EDGES), {}),
            "wp": ({"pimax": 60}, (theory.wp, box, 60.0, 1, EDGES), {}),
            "s, mu": ({"mu_bins": 20}, (theory.DDsmu, 1, 1, EDGES, 1.0, 20), {"boxsize": box}),
        }
        for name, (options, call, more) in cases.items():
            ours, counts = fastest(galaxies.count_pairs, points, box, EDGES, **options)
            theirs, table = fastest(*call, *columns, **more)
            equal = np.array_equal(counts.ravel(), table["npairs"])
            what = f"{name}, {count:,} in {box:g} Mpc: {1e3 * ours:.1f} and {1e3 * theirs:.1f} ms"
            figure = f"{theirs / ours:.1f}x, {'equal' if equal else 'UNEQUAL'}"
            harness.verdict(what, figure, "1x, aim 2x", equal and theirs >= ours)


def linear_spectrum(cosmo, z):
    return emuherd.load("mira-titan-linear").extended()["linear_pk_cb"](cosmo, k=K, z=z)


def hosts_of(cosmo, particles, box, steps=36):
    size = {"particles": particles, "box": box, "steps": steps, "bend": 0.1}
    today = linear_spectrum(cosmo, 0)
    return treepm.simulate(cosmo, K, today, seed=1, final_z=Z, host_halos=True, **size).host_halos


def completeness():
    box = 72 * SPACING
    coarse, fine = hosts_of(FIDUCIAL, 72, box), hosts_of(FIDUCIAL, 144, box, steps=45)
    particle = coarse.complete_mass / COMPLETE_FROM
    distance, nearest = KDTree(coarse.position, boxsize=box).query(fine.position)
    print("particles  halos  found  mass ratio  dispersion ratio  number above, ratio")
    for low, high in ((30, 40), (40, 50), (50, 100), (100, 200), (200, np.inf)):
        chosen = (fine.mass >= low * particle) & (fine.mass < high * particle)
        found = chosen & (distance < 1.5 * fine.radius)
        mass, dispersion = (
            np.median(getattr(coarse, name)[nearest[found]] / getattr(fine, name)[found])
            for name in ("mass", "dispersion")
        )
        above = np.sum(coarse.mass >= low * particle) / np.sum(fine.mass >= low * particle)
        shares = f"{found.sum() / chosen.sum():6.2f} {mass:11.2f} {dispersion:17.2f} {above:20.2f}"
        print(f"{low:>9} {chosen.sum():>6} {shares}")


def dark_emulator():
    return pd.read_csv(Path(os.environ["EMUHERD_TEST_DATA"], "peers/galaxies.csv"))


def box():
    table = dark_emulator()
    peer = table[table["model"] == "G02"]
    cosmo, hod = (peer.iloc[0][list(n)].astype(float) for n in (MATTER_PARAMETERS, HOD_PARAMETERS))
    cosmo, start = cosmo.to_dict(), time.process_time()
    hosts, simulated = hosts_of(cosmo, 256, 325.0), time.process_time()
    r, k = axes.separations(0.3, 30).values, axes.galaxy_wavenumbers(0.03, 1).values
    linear = np.array([K, linear_spectrum(cosmo, Z)])
    expectation = Expectation([hosts], Scales(SeparationBins(edges_around(r), 60), k, 325, linear))
    tabulated = time.process_time()
    ours = {name: values for name, (values, _) in expectation(Hod(**hod)).items()}
    times = np.diff([start, simulated, tabulated, time.process_time()])
    print("Seconds for the run, the tables and one HOD: {:.0f}, {:.0f}, {:.3f}".format(*times))

    density = ours["number_density"] / peer["number_density"].iloc[0]
    print(f"number_density over the peer's: {density:.3f}")
    for name in ("xi", "wp"):
        ratio = np.exp(np.interp(np.log(peer["r"]), np.log(r), np.log(ours[name]))) / peer[name]
        print(
            f"{name} over the peer's: rms {np.sqrt(np.mean((ratio - 1) ** 2)):.1%}",
            ratio.values.round(2),
        )
    long = k < 0.06
    bias = np.sqrt(np.mean(ours["galaxy_pk"][long] / np.interp(k[long], *linear)))
    beta = growth(cosmo, np.array([1 / (1 + Z)])).f[0] / bias
    kaiser = {"pk0": 1 + 2 * beta / 3 + beta**2 / 5, "pk2": 4 * beta / 3 + 4 * beta**2 / 7}
    for name, ratio in kaiser.items():
        found = np.mean(ours[name][long] / ours["galaxy_pk"][long])
        print(f"{name} / galaxy_pk below k = 0.06: {found:.3f}, and Kaiser's {ratio:.3f}")


def emulator(folder):
    """The peer's wp is compared only if the campaign's goes as deep, and within its range of r."""
    trained, table = emuherd.load(folder), dark_emulator()
    for name, errors in trained.provenance["validation"].items():
        rms, target = errors["holdout"]["rms"], 5 if name.endswith("2") else 3
        harness.verdict(f"{name}, hold-out rms", f"{rms:.1f}%", f"{target}%", rms <= target)
    table, targets = (
        table[table["r"] <= trained["xi"].axes["r"][-1]],
        {"number_density": 5, "xi": 7},
    )
    targets |= {"wp": 5} if "to 60 Mpc" in trained["wp"].observable.description else {}
    for name, target in targets.items():
        ratios = []
        for _, rows in table.groupby("model"):
            point = rows.iloc[0][list(trained.space.varied)].astype(float).to_dict()
            at = {"r": rows["r"].to_numpy()} if trained[name].axes else {}
            ratios.append(trained[name](point, **at) / rows[name].to_numpy())
        rms = 100 * np.sqrt(np.mean((np.array(ratios) - 1) ** 2))
        what = f"{name} against Dark Emulator, {len(ratios)} models"
        harness.verdict(what, f"{rms:.1f}%", f"{target}%", rms <= target)
    points = trained.space.sample(300, seed=0)
    seconds = fastest(lambda: [trained["wp"](point) for point in points])[0] / len(points)
    harness.verdict("One wp, at a new point", f"{1e3 * seconds:.2f} ms", "0.5 ms", seconds <= 5e-4)


def main():
    parts = {"pairs": pairs, "completeness": completeness, "box": box, "emulator": emulator}
    parser = harness.argument_parser(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", nargs="?", help="the campaign, for the part 'emulator'")
    given = parser.parse_args()
    parts[given.part](*[given.folder] * (given.part == "emulator"))


if __name__ == "__main__":
    main()
