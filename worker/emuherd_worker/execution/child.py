"""The process in which jobs run, one after another. The runner starts it, and may kill it."""

import ctypes
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import IO

from emuherd.arrays import Arrays
from emuherd.jobs import results
from emuherd.jobs.kind import find_function
from emuherd.protocol import frames
from emuherd.protocol.work import LONGEST_REASON, Assignment, Outcome
from emuherd_worker.execution.child_messages import ChildReport, ChildRequest
from emuherd_worker.execution.package_versions import imported_version
from emuherd_worker.jobs import SimulationContext, inputs_of
from emuherd_worker.jobs.checkpoint import Checkpoint

_PR_SET_PDEATHSIG = 1


def main() -> None:
    if sys.platform == "linux":  # This also ends a job that never lets the listening thread run.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # Fortran prints to descriptor 1, so the pipes move out of its reach.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    received: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_listen, args=(requests, received), daemon=True).start()
    while True:
        request = ChildRequest.model_validate_json(received.get())
        inputs = [received.get() for _ in request.assignment.inputs]
        outcome, payload = _attempt(request.assignment, inputs, _bench(request, replies))
        sys.stdout.flush()
        frames.send(replies, ChildReport(outcome=outcome).model_dump_json().encode(), payload)


def _bench(request: ChildRequest, replies: IO[bytes]) -> SimulationContext | None:
    if not request.assignment.job.is_simulation:
        return None
    given = request.facilities
    return SimulationContext(
        request.assignment.realisation,
        given.threads,
        Checkpoint(given.checkpoints, given.checkpoint_seconds, request.assignment.work_digest()),
        lambda done: frames.send(replies, ChildReport(fraction=done).model_dump_json().encode()),
    )


def _listen(requests: IO[bytes], received: queue.Queue[bytes]) -> None:
    """The pipe closes however the parent ends, and this process goes with it, even mid-job."""
    try:
        while True:
            received.put(frames.receive(requests))
    finally:
        os._exit(0)


def _attempt(
    assignment: Assignment, inputs: list[bytes], bench: SimulationContext | None
) -> tuple[Outcome, bytes]:
    payload, failure, packages = b"", None, {}
    used, started = time.process_time(), time.monotonic()
    try:
        function = find_function(assignment.job.kind)
        used, started = time.process_time(), time.monotonic()  # Importing isn't the job's cost.
        payload = _compute(function, assignment, inputs, bench)
        packages = {name: imported_version(name) for name in assignment.job.spec.packages}
    except results.BadResultError as error:
        failure = str(error)
    except Exception as error:
        failure = f"it raised {type(error).__name__}: {error}"[:LONGEST_REASON]
    seconds, elapsed = time.process_time() - used, time.monotonic() - started
    if bench:  # It may have begun in another process.
        seconds, elapsed = bench.checkpoint.spent()
    return Outcome(seconds=seconds, elapsed=elapsed, failure=failure, packages=packages), payload


def _compute(
    function: Callable[..., Arrays],
    assignment: Assignment,
    payloads: list[bytes],
    bench: SimulationContext | None,
) -> bytes:
    job = assignment.job
    arrays = [
        results.decode(p, need.outputs) for p, need in zip(payloads, job.sources, strict=True)
    ]
    inputs = inputs_of(job, arrays)
    point = {name: assignment.parameters[name] for name in job.spec.takes}
    arguments = (job.spec, point, inputs)
    payload = results.encode(function(*arguments, bench) if bench else function(*arguments))
    results.check(payload, job.spec, job.outputs, point)
    return payload


if __name__ == "__main__":
    main()
