"""A file past each stated limit of size. `python -m tests.limits FOLDER` reads them under a cap."""

import resource
import shutil
import sys
import time
import zipfile
from pathlib import Path

import h5py
import psutil

import emuherd
from emuherd.prediction.loading import READY_MADE
from emuherd.schema import read_toml
from emuherd_coordinator.tables import read_table

#: Beyond what the imports took.
CAP_MB = 100


def write(folder):
    for name in ("table.csv", "campaign.toml"):
        with (folder / name).open("wb") as file:
            file.truncate(10**10)
    (folder / "nested.toml").write_text("a = " + "[" * 400_000)
    shutil.copy(READY_MADE / "mira-titan-linear.h5", folder / "emulator.h5")
    with h5py.File(folder / "emulator.h5", "r+") as file:
        file.create_dataset("vast", (2**37,), float, chunks=(1024,))
    with zipfile.ZipFile(folder / "packed.npz", "w") as archive:
        archive.writestr("a.npy", b"")
        archive.getinfo("a.npy").file_size = 4 * 10**9 - 1  # As a small archive may claim.


def refusals(folder):
    for name, read in (
        ("table.csv", read_table),
        ("packed.npz", read_table),
        ("emulator.h5", read_table),
        ("emulator.h5", emuherd.load),
        ("campaign.toml", read_toml),
        ("nested.toml", read_toml),
    ):
        started = time.monotonic()
        try:
            read(folder / name)
        except emuherd.EmuherdError as error:
            yield time.monotonic() - started, str(error).replace(f"{folder}/", "")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
    cap = psutil.Process().memory_info().vms + CAP_MB * 10**6
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for seconds, message in refusals(Path(sys.argv[1])):
        print(f"{1e3 * seconds:6.1f} ms  {message[:90]}")
