"""How long a large text table takes to read, and in how much memory, beside NumPy and pandas.

python benchmarks/tables.py [--rows 500000]

Each reader runs in a process of its own. Times are CPU seconds and memory is the growth of the
peak, both without the imports. A quarter of the rows is read too, to show that both are in
proportion. `import` and `calibrate` refuse so many rows, and are timed until they do.
"""

import multiprocessing
import resource
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from harness import argument_parser, verdict

import emuherd
from emuherd.errors import InputError
from emuherd_coordinator.starting.importing import ImportOptions, import_results
from emuherd_coordinator.tables import read_table
from emuherd_coordinator.tables.measurements.measurement import read_measurement
from emuherd_coordinator.tables.points import read_batch, read_points
from tests.campaigns import unwatched

EMULATOR = emuherd.load("mira-titan-linear")
TARGET_SECONDS = 20


def import_all(folder):
    request = ImportOptions(
        folder / "points.csv", folder / "outputs.csv", None, (), {}, {}, False, None
    )
    with suppress(InputError):
        import_results(folder / "campaign", request, unwatched, print)


def calibrate_all(folder):
    with suppress(InputError):
        read_measurement(folder / "points.csv", None, EMULATOR["rdrag"].observable, {})


READERS = {
    "numpy.loadtxt": lambda f: np.loadtxt(f / "points.csv", delimiter=",", skiprows=1),
    "pandas.read_csv": lambda f: pd.read_csv(f / "points.csv"),
    "read_table": lambda f: read_table(f / "points.csv"),
    "read_table, decimal commas": lambda f: read_table(f / "commas.csv"),
    "The points of predict": lambda f: read_batch(f / "points.csv", EMULATOR["rdrag"]),
    "The points of submit": lambda f: read_points(f / "points.csv", EMULATOR.space),
    "import": import_all,
    "calibrate": calibrate_all,
}


def write(folder, rows):
    unit = np.random.default_rng(1).uniform(0.4, 0.6, (rows, len(EMULATOR.space.varied)))
    points = EMULATOR.space.from_unit(unit)
    values, header = np.column_stack(list(points.values())), ",".join(points)
    np.savetxt(folder / "points.csv", values, "%.16g", ",", header=header, comments="")
    np.savetxt(folder / "outputs.csv", unit[:, :3], "%.16g", ",", header="a,b,c", comments="")
    text = (folder / "points.csv").read_text()
    (folder / "commas.csv").write_text(text.replace(",", ";").replace(".", ","))


def measure(name, folder):
    memory, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    READERS[name](folder)
    seconds = time.process_time() - started
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory) / 1e3


def in_own_process(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    most = parser.parse_args().rows
    for rows in (most // 4, most):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            in_own_process(write, folder, rows)
            print(f"{rows:,} rows, {(folder / 'points.csv').stat().st_size / 1e6:.0f} MB")
            costs = {name: in_own_process(measure, name, folder) for name in READERS}
        for name, (seconds, megabytes) in costs.items():
            print(f"  {name:<36} {seconds:6.1f} s {megabytes:6.0f} MB")
    slowest = max(seconds for seconds, _ in costs.values())
    verdict(
        "The slowest reader", f"{slowest:.1f} s", f"{TARGET_SECONDS} s", slowest < TARGET_SECONDS
    )


if __name__ == "__main__":
    main()
