"""The process in which jobs run, one after another. The runner starts it, and may kill it."""

import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from copy import deepcopy
from typing import IO

from emuherd.arrays import Arrays
from emuherd.jobs import results
from emuherd.jobs.kind import find_function
from emuherd.jobs.maps import with_checksums
from emuherd.jobs.own_parameters import stacked
from emuherd.jobs.simulations.devices import DeviceError
from emuherd.protocol import frames
from emuherd.protocol.work import MAX_REASON_LENGTH, Assignment, Outcome
from emuherd_worker.execution.child_messages import ChildReport, ChildRequest
from emuherd_worker.execution.package_versions import imported_version
from emuherd_worker.execution.processes import end_with_parent
from emuherd_worker.jobs import SimulationContext, inputs_of
from emuherd_worker.jobs.checkpoint import Checkpoint


def main() -> None:
    """Serve the runner's requests from standard input, until that pipe closes."""
    end_with_parent()  # This also ends a job that never lets the reading thread run.
    # Fortran prints to descriptor 1, so the pipes move to other descriptors.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    frame_queue: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_read_requests, args=(requests, frame_queue), daemon=True).start()
    while True:
        request = ChildRequest.model_validate_json(frame_queue.get())
        inputs = [frame_queue.get() for _ in request.assignment.inputs]
        outcome, payload = _attempt(request, inputs, _context(request, replies))
        sys.stdout.flush()
        frames.send(replies, ChildReport(outcome=outcome).model_dump_json().encode(), payload)


def _context(request: ChildRequest, replies: IO[bytes]) -> SimulationContext | None:
    if not request.assignment.job.is_simulation:
        return None
    assignment, resources = request.assignment, request.resources
    work = assignment.work_digest()
    checkpoint = Checkpoint(resources.checkpoints, resources.checkpoint_seconds, work)

    def report(fraction: float) -> None:
        frames.send(replies, ChildReport(fraction=fraction).model_dump_json().encode())

    return SimulationContext(
        assignment.realisation, resources.threads, checkpoint, report, request.device
    )


def _read_requests(requests: IO[bytes], frame_queue: queue.Queue[bytes]) -> None:
    """Queue the runner's frames, and exit once the pipe closes, even in the middle of a job.

    It closes however the parent ends, so no job outlives its worker.
    """
    try:
        while True:
            frame_queue.put(frames.receive(requests))
    finally:
        os._exit(0)


def _attempt(
    request: ChildRequest, inputs: list[bytes], context: SimulationContext | None
) -> tuple[Outcome, bytes]:
    assignment, payload, failure, packages = request.assignment, b"", None, {}
    cpu_start, wall_start = time.process_time(), time.monotonic()
    try:
        function = find_function(assignment.job.kind)
        # Importing isn't part of the job's cost.
        cpu_start, wall_start = time.process_time(), time.monotonic()
        computed = _compute(function, assignment, inputs, context)
        computed = with_checksums(computed, assignment.job.outputs, request.resources.checkpoints)
        assignment.job.check(encoded := results.encode(computed), assignment.parameters)
        payload = encoded
        packages = {name: imported_version(name) for name in assignment.job.spec.packages}
    except results.BadResultError as error:
        failure = str(error)
    except DeviceError as error:
        failure = str(error)[:MAX_REASON_LENGTH]
    except Exception as error:
        failure = f"it raised {type(error).__name__}: {error}"[:MAX_REASON_LENGTH]
    seconds, elapsed = time.process_time() - cpu_start, time.monotonic() - wall_start
    if context:  # It may have begun in another process.
        seconds, elapsed = context.checkpoint.spent()
    return Outcome(seconds=seconds, elapsed=elapsed, failure=failure, packages=packages), payload


def _compute(
    function: Callable[..., Arrays],
    assignment: Assignment,
    payloads: list[bytes],
    context: SimulationContext | None,
) -> Arrays:
    job = assignment.job
    arrays = [
        results.decode(payload, outputs) if outputs else {}
        for payload, outputs in zip(payloads, job.given_outputs, strict=True)
    ]
    inputs = inputs_of(job, arrays)
    calls, more = job.calls(assignment.parameters), [context] if context else []
    if job.own:
        for given in inputs.values():
            given.values.flags.writeable = False  # Every draw must see the same numbers.
        # A copy, as a function may use its arrays again.
        return stacked([deepcopy(function(job.spec, point, inputs)) for point in calls])
    return function(job.spec, calls[0], inputs, *more)


if __name__ == "__main__":
    main()
