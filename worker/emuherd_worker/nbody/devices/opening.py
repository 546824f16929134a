"""Open a device by its name, and turn a GPU's troubles into one sentence."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from emuherd.jobs.simulations.devices import NO_CUDA_EXTRA, DeviceError, DeviceName
from emuherd_worker.nbody.compilation import Threads
from emuherd_worker.nbody.device import Device
from emuherd_worker.nbody.devices.cpu import Cpu

_OLDEST_CAPABILITY = 75  # Turing, of 2018.
_LIBRARIES = ("cuda", "cupy", "cupy_backends", "cupyx", "numba.cuda", "numba_cuda")


@contextmanager
def open_device(name: DeviceName, threads: int) -> Iterator[Device]:
    """Use a device until the block ends. For a GPU, any trouble with it is a `DeviceError`."""
    with (
        Threads(threads) as pool,
        nullcontext(Cpu(pool)) if name == "cpu" else open_gpu(pool) as device,
    ):
        yield device


@contextmanager
def open_gpu(threads: Threads) -> Iterator[Device]:
    """Use the first GPU that CUDA shows, and give its memory back when the block ends."""
    try:
        import cupy
        import cupyx.scipy.fft
        import numba_cuda  # noqa: F401
        from cupy.cuda import cufft  # noqa: F401  Or it would be found missing in mid-run.

        from emuherd_worker.nbody.devices.gpu.device import Gpu
    except ImportError:
        raise DeviceError(NO_CUDA_EXTRA) from None
    try:
        capability = int(cupy.cuda.Device().compute_capability)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise DeviceError(
            f"CUDA finds no GPU ({error}), so this machine has no NVIDIA card, or no driver of "
            "version 580 or later; mend that, or keep to the CPU."
        ) from None
    if capability < _OLDEST_CAPABILITY:
        raise DeviceError("This GPU is too old for CUDA 13; keep to the CPU.")
    # A pool of the run's own, so that its memory goes back to the system when the run is dropped.
    # Numba's kernels go to the default stream, so CuPy's must too, whichever the caller had chosen.
    pool = cupy.cuda.MemoryPool()

    def free_caches() -> None:
        cupy.fft.config.get_plan_cache().clear()
        pool.free_all_blocks()

    with plain_errors(), cupy.cuda.using_allocator(pool.malloc), cupy.cuda.Stream.null:
        try:
            yield Gpu(cupy, cupyx.scipy.fft, threads, free_caches)
        finally:
            free_caches()


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn any error of CUDA's libraries into a `DeviceError`. They share no base class."""
    try:
        yield
    except Exception as error:
        if not f"{type(error).__module__}.".startswith(tuple(f"{name}." for name in _LIBRARIES)):
            raise
        detail = str(error).strip().partition("\n")[0].rstrip(".")
        if isinstance(error, MemoryError):
            raise DeviceError(
                f"The GPU has too little free memory ({detail}); use fewer particles, or the CPU."
            ) from error
        raise DeviceError(f"The GPU failed ({detail}); try again, or use the CPU.") from error
