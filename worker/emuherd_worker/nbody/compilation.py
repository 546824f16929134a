"""Compile the inner loops on first use, and share their work among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
T = TypeVar("T")


#: Sums keep their order, so that a run's bits depend on nothing but the processor.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: Callable[P, T]) -> Callable[P, T]:
    return cast(Callable[P, T], numba.njit(cache=True, **_OPTIONS)(function))


def inlined(function: Callable[P, T]) -> Callable[P, T]:
    """A piece of other kernels, which would spend more on calling it than it does on its work."""
    return cast(Callable[P, T], numba.njit(forceinline=True, **_OPTIONS)(function))


class Threads(ThreadPoolExecutor):
    """The calling thread is one of them, and so never has to be woken."""

    def __init__(self, count: int) -> None:
        super().__init__(max(count - 1, 1))
        self.count = count

    def share(self, work: Callable[[int, int], object], size: int, grain: int = 0) -> None:
        """Call `work(start, stop)` on stretches that cover `range(size)`.

        They are multiples of `grain`, and shorten towards the end, so that all threads finish
        together. Without a grain, each thread gets just one.
        """
        edges = [0]
        while (left := size - edges[-1]) > 0:
            even = -(-size // self.count)
            length = grain * max(1, left // (2 * self.count * grain)) if grain else even
            edges.append(edges[-1] + min(length, left))
        stretches = iter(list(pairwise(edges)))

        def take_turns() -> None:
            for start, stop in stretches:
                work(start, stop)

        others = [self.submit(take_turns) for _ in range(self.count - 1)]
        take_turns()
        for each in others:
            each.result()
