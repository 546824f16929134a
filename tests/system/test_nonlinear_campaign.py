"""The template at a toy's size, through the commands."""

import h5py
import numpy as np
import pytest

import emuherd
from tests.campaigns import edit
from tests.reference import FIDUCIAL, Universe

FIXED = {name: value for name, value in FIDUCIAL.items() if name != "sigma8"}
TOY = """
[design]
method = "sobol"
tiers = [6]

[jobs]
camb = { }
pm = { needs = ["camb"], particles = 32, mesh = 64, realisations = 2 }
large = { kind = "treepm", needs = ["camb"], particles = 32, box = 487.5 }
spectra = { kind = "nonlinear", needs = ["camb", "pm", "large"], kmax = 0.4 }
dense = { kind = "treepm", needs = ["camb"], particles = 32, box = 40.0, steps = 30, bend = 0.1 }
halos = { needs = ["camb", "dense"], highest_z = 0.5 }

[jobs.fine]
kind = "nonlinear"
needs = ["camb", "pm", "large", "half"]
kmax = 0.4
corrects = "spectra"

[jobs.half]
kind = "treepm"
needs = ["camb"]
only = { training = 1 }
particles = 32
box = 243.75
twin = { particles = 16 }

[observables]
nonlinear_pk = { }
fof_mass_function = { }
so_mass_function = { }
"""


def test_a_campaign_ends_its_ranges_where_its_boxes_can_be_trusted(programs):
    folder = programs.folder / "campaign"
    folder.mkdir()
    fixed = "".join(f"{name} = {value}\n" for name, value in FIXED.items())
    (folder / "campaign.toml").write_text(f"[parameters]\nsigma8 = [0.7, 0.9]\n{fixed}{TOY}")

    assert "nonlinear_pk covers only k = " in programs.emuherd("run", folder, timeout=400).stderr
    with pytest.raises(ValueError, match="outside its range"):
        emuherd.load(folder)["nonlinear_pk"](FIDUCIAL, k=0.3)

    edit(folder, "training = 1", "training = 5")
    programs.emuherd("run", folder, timeout=400)
    emulator, truth = emuherd.load(folder), Universe(FIDUCIAL, [0])
    assert emulator.provenance["physics"].startswith("gravity-only")
    k = np.geomspace(0.01, 0.4, 9)
    np.testing.assert_allclose(
        emulator["nonlinear_pk"](FIDUCIAL, k=k, z=0), truth.fitted_power(k)[:, 0], rtol=0.15
    )
    groups, spheres = emulator["fof_mass_function"], emulator["so_mass_function"]
    mass = groups.axes["mass"]
    assert 1.6e13 < mass[0] < mass[-1] < 1.3e14
    found, std = groups(FIDUCIAL, z=0), groups.std(FIDUCIAL, z=0)
    assert (np.abs(found - truth.mass_function(mass)[:, 0]) < 2 * std).all()
    assert (std > 0.1 * found).all()  # So small a box holds only a dozen halos.
    assert (spheres(FIDUCIAL, z=0) < found).all()

    with h5py.File(folder / "results.h5") as file:
        start, stop = file["jobs/dense/halos_rows"][3, 0]
        halos, counts = file["jobs/dense/halos"][start:stop], file["jobs/dense/fof_counts"][3, 0]
    assert (halos["redshift"] == 0).sum() == counts[0, 0] > 0
    np.testing.assert_allclose(halos["fof_mass"] / halos["particles"], 7.2366e10, rtol=1e-4)
