"""Compile the inner loops on first use, and share their work among threads."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core.registry import cpu_target
from numba.extending import overload, register_jitable

P = ParamSpec("P")
T = TypeVar("T")

#: Sums keep their order, so that a run's bits depend on nothing but the processor.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
#: A short name for the model and features of the processor that Numba compiles for.
_PROCESSOR = sha256(str(cpu_target.target_context.codegen().magic_tuple()).encode()).hexdigest()[:8]


def kernel(function: Callable[P, T]) -> Callable[P, T]:
    """Compile a function with Numba, cache it on disk, and release the GIL while it runs."""
    # The cache's files are named for this. Else two unlike machines that compile at once would
    # write the same numbered file, and one would then load the other's instructions.
    function.__qualname__ += f"_{_PROCESSOR}"
    return cast(Callable[P, T], numba.njit(cache=True, **_OPTIONS)(function))


def inlined(function: Callable[P, T]) -> Callable[P, T]:
    """Compile a small function into the kernels that call it, to save the cost of the call."""
    return cast(Callable[P, T], numba.njit(forceinline=True, **_OPTIONS)(function))


def formula(function: Callable[P, T]) -> Callable[P, T]:
    """Let both the processor's kernels and a GPU's call a small function. Python still can too."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def floor(x: np.float32) -> np.float32:
    """Round down to a float. Only NumPy's does so on the processor, and only `math`'s on a GPU."""
    return np.floor(x)


overload(floor, target="cpu")(lambda x: lambda x: np.floor(x))
overload(floor, target="cuda")(lambda x: lambda x: math.floor(x))


class Threads(ThreadPoolExecutor):
    """A pool of `count` threads. The calling thread is one of them, and so needs no waking."""

    def __init__(self, count: int) -> None:
        super().__init__(max(count - 1, 1))
        self.count = count

    def parallel_for(self, work: Callable[..., Any], size: int, *args: Any, grain: int = 0) -> None:
        """Call `work(*args, start, stop)` on chunks that cover `range(size)`.

        The chunks are multiples of `grain`, and shorten towards the end, so that all threads finish
        together. Without a grain, or alone, a thread gets one chunk.
        """
        edges, per_thread = [0], -(-size // self.count)
        while (remaining := size - edges[-1]) > 0:
            length = per_thread
            if grain and self.count > 1:
                length = grain * max(1, remaining // (2 * self.count * grain))
            edges.append(edges[-1] + min(length, remaining))
        chunks = iter(list(pairwise(edges)))

        def run_chunks() -> None:
            for start, stop in chunks:
                work(*args, start, stop)

        futures = [self.submit(run_chunks) for _ in range(min(self.count, len(edges) - 1) - 1)]
        run_chunks()
        for future in futures:
            if not future.cancel():  # A thread that hasn't woken yet isn't waited for.
                future.result()
