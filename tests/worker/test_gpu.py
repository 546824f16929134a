"""The GPU's code against the processor's. `tests.gpus` says how it runs where there is no GPU."""

import os
import re
import subprocess
import sys
from contextlib import nullcontext, suppress
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import cuda
from numba.cuda.cudadrv.error import CudaSupportError

import emuherd
from emuherd.jobs.simulations.devices import CUDA_MEGABYTES, DeviceError
from emuherd.jobs.simulations.pm import PmJob
from emuherd.jobs.simulations.treepm import TreePmJob
from emuherd_coordinator.results.replica_comparison import disagreement
from emuherd_worker import nbody, treepm
from emuherd_worker.jobs import checkpoint
from emuherd_worker.jobs.checkpoint import Checkpoint
from emuherd_worker.nbody.devices import opening
from emuherd_worker.nbody.devices.gpu.launching import Kernel
from emuherd_worker.sky import Sky
from emuherd_worker.treepm.force_split import R_CUT
from emuherd_worker.treepm.gpu import tree, walk
from tests import gpus
from tests.ewald import SIZE, force_errors, lumpy
from tests.reference import MASSIVE
from tests.simulations import Graph, job

pytestmark = pytest.mark.xdist_group("gpu")

LINEAR = emuherd.load("mira-titan-linear")["linear_pk_cb"]
UNIVERSE = MASSIVE, LINEAR.axes["k"], LINEAR(MASSIVE, z=0)
MESH = {"particles": 24, "mesh": 72, "box": 150.0, "steps": 10}
TREE = {"particles": 32, "box": 40.0, "steps": 20, "bend": 0.2, "fewest": 30}


@pytest.fixture(autouse=True)
def some_gpu():
    """A real one, if this machine has one."""
    with nullcontext() if find_spec("cupy") and cuda.is_available() else gpus.as_the_gpu():
        yield


@pytest.fixture
def gpu():
    with opening.open_device("cuda", 1) as device:
        yield device


@pytest.fixture(scope="module")
def graph():
    return Graph(MASSIVE)


def on_both(simulate, **settings):
    return [
        simulate(*UNIVERSE, seed=5, redshifts=[1], device=device, **settings)
        for device in ("cpu", "cuda")
    ]


@pytest.mark.parametrize(
    "changes", [{}, {"particles": 17, "mesh": 17, "fixed": False, "flipped": True}]
)
def test_a_mesh_run_gives_the_processors_spectra_and_particles(changes):
    expected, found = on_both(nbody.simulate, **MESH | changes)
    for name, values in vars(expected.spectra).items():
        np.testing.assert_allclose(getattr(found.spectra, name), values, rtol=1e-4)
    assert np.abs((found.position - expected.position + 75) % 150 - 75).max() < 0.01
    np.testing.assert_allclose(found.velocity, expected.velocity, atol=1)


def test_a_treepm_run_gives_the_processors_spectra_and_halos():
    expected, found = on_both(treepm.simulate, **TREE)
    large = expected.spectra.k <= 1
    np.testing.assert_allclose(found.spectra.power[large], expected.spectra.power[large], 0.005)
    np.testing.assert_allclose(found.spectra.power, expected.spectra.power, 0.1)
    assert len(found.halos) == pytest.approx(len(expected.halos), rel=0.1)
    largest, twin = expected.halos[0], found.halos[0]
    assert twin["fof_mass"] == pytest.approx(largest["fof_mass"], rel=0.05)
    for axis in "xyz":
        assert twin[f"v{axis}"] == pytest.approx(largest[f"v{axis}"], abs=20)


@pytest.mark.parametrize("share", [0, 0.6])
def test_the_force_is_within_a_percent_of_ewalds(gpu, share):
    errors = force_errors(lumpy(24**3, share), SIZE, 0.16, 500, gpu)
    assert np.sqrt(np.mean(errors**2)) < 0.01


@given(st.integers(1, 700), st.sampled_from([1, 3, 10**6]), st.integers(0, 99))
def test_the_walk_meets_every_pair_in_range_once_for_any_number_of_particles(
    gpu, count, distinct, seed
):
    size = SIZE / 3
    position = lumpy(count, 0, seed)[:, np.arange(count) % distinct].copy() / 3
    built = tree.build_tree(gpu.xp, gpu.to_device(position), size)
    force = walk.short_range_force(gpu.xp, built, 0.5, 4 * np.pi, angle=0)  # Monopoles are exact.
    order, force = map(gpu.to_host, (built.order, force))
    assert sorted(order) == list(range(count))
    apart = (position[:, None, order] - position[:, order, None] + size / 2) % size - size / 2
    r = np.clip(np.linalg.norm(apart, axis=0), 0.5, R_CUT)
    pulls = apart * (r**-3 - (2.5 - 1.5 * (r / R_CUT) ** 2) / R_CUT**3)
    allowed = 1e-3 * np.linalg.norm(pulls, axis=0).sum(axis=1) + 0.003
    assert (np.linalg.norm(force - pulls.sum(axis=2), axis=0) < allowed).all()


def test_the_hilbert_curve_visits_every_cell_and_only_steps_to_a_neighbour():
    cells = np.array(list(product(range(16), repeat=3)))
    keys = [tree.hilbert_key(*cell, 4) for cell in cells.tolist()]
    assert sorted(keys) == list(range(16**3))
    assert (np.abs(np.diff(cells[np.argsort(keys)], axis=0)).sum(axis=1) == 1).all()


@pytest.mark.parametrize(
    "box",
    [
        job("pm", job("camb"), particles=16, mesh=32, box=487.5, steps=20),
        job("treepm", job("camb"), **TREE | {"particles": 24, "twin": {"particles": 16}}),
    ],
    ids=lambda box: box.kind,
)
@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_checkpoint_goes_on_under_the_other_device_to_a_replica_that_agrees(
    tmp_path, box, devices, graph, monkeypatch
):
    # Every step is saved, or the machine's speed would decide where the devices change.
    monkeypatch.setattr(checkpoint, "_MAX_TIME_FRACTION", np.inf)
    before, after = [], []

    def stop(fraction):
        before.append(fraction)
        if fraction > 0.6:
            raise InterruptedError

    with suppress(InterruptedError):
        graph.compute(box, checkpoint=Checkpoint(tmp_path, 0), report=stop, device=devices[0])
    resumed = graph.compute(
        box, checkpoint=Checkpoint(tmp_path, 0), report=after.append, device=devices[1]
    )
    assert after[0] > before[0]
    assert not disagreement(graph.result(box), resumed, box.outputs)


@pytest.mark.parametrize(
    ("kind", "simulate", "settings"),
    [
        (PmJob, nbody.simulate, MESH),
        (PmJob, nbody.simulate, MESH | {"mesh": 24}),
        (TreePmJob, treepm.simulate, TREE),
    ],
)
def test_the_predicted_memory_covers_the_arrays_and_two_meshes_for_cufft(kind, simulate, settings):
    with gpus.as_the_gpu():
        before = gpus.Memory.peak = gpus.Memory.now
        simulate(*UNIVERSE, seed=1, device="cuda", **settings)
    mesh = settings.get("mesh", 2 * settings["particles"])
    needed = (gpus.Memory.peak - before + 8 * mesh**3) / 1e6
    tenfold = {name: 10 * settings[name] for name in {"particles", "mesh", "box"} & set(settings)}
    predicted = (kind.model_construct(**tenfold).device_memory() - CUDA_MEGABYTES) / 1000
    assert needed < predicted < 1.5 * needed


def test_every_kernel_compiles_for_a_real_gpu_and_particles_stay_in_single_precision(monkeypatch):
    with gpus.as_the_gpu():
        nbody.simulate(*UNIVERSE, seed=1, device="cuda", **MESH)
        treepm.simulate(*UNIVERSE, seed=1, device="cuda", **TREE | {"particles": 16, "box": 20})
        Sky(MASSIVE, nside=16, sources=0.2).simulate(device="cuda")
    modules = [module for name, module in sys.modules.items() if re.match(r"emuherd_w.*gpu", name)]
    kernels = {each for m in modules for each in vars(m).values() if isinstance(each, Kernel)}
    assert kernels == gpus.SIGNATURES.keys()
    hopper = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: hopper)
    in_double = set()
    for kernel, signatures in gpus.SIGNATURES.items():
        for types in signatures:
            code, _ = cuda.compile_ptx(
                kernel.function,
                types,
                cc=(9, 0),
                fastmath=kernel.fastmath,
                device=False,
                abi="numba",
            )
            assert ".target sm_90" in code
            if ".f64" in code:
                in_double.add(kernel.function.__name__)
    assert in_double == {"_draw", "_differentiate", "_sum_shells", "_tabulate"}


def test_every_kernel_agrees_with_the_processor_in_numbas_simulator():
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    command = [sys.executable, "-m", "tests.worker.in_cuda_simulator"]
    subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], check=True, timeout=600)


@pytest.mark.parametrize("package", ["nbody", "treepm"])
def test_without_a_gpu_or_the_extra_it_says_so_in_one_sentence(package):
    sizes = "mesh=32, steps=5, " * (package == "nbody") + "particles=16, box=100, seed=1"
    script = f"""
from emuherd import EmuherdError
from emuherd_worker import {package}
cosmo = dict(omega_m=0.13, omega_nu=0, h=0.7, w0=-1, wa=0)
try:
    {package}.simulate(cosmo, [1e-3, 0.1, 1, 10], [1] * 4, {sizes}, device="cuda")
except EmuherdError as error:
    print(error)
"""
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    said = subprocess.check_output([sys.executable, "-c", script], env=hidden, text=True)
    assert re.fullmatch(r"(A GPU needs|CUDA finds no GPU) .*, or keep to the CPU\.\n", said)


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="'cpu' or 'cuda'"):
        nbody.simulate(*UNIVERSE, seed=1, device="gpu", **MESH)


def test_cudas_errors_become_one_sentence_and_ours_stay_as_they_are():
    full = type("OutOfMemoryError", (MemoryError,), {"__module__": "cupy.cuda.memory"})
    for error, sentence in [
        (full("Out of memory allocating 9 bytes."), r"too little free memory \(Out .* bytes\);"),
        (CudaSupportError("lost\nat length"), r"The GPU failed \(lost\);"),
    ]:
        with pytest.raises(DeviceError, match=sentence), opening.plain_errors():
            raise error
    with pytest.raises(MemoryError), opening.plain_errors():
        raise MemoryError
