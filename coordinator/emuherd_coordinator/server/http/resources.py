"""What requests compete for, each with its bound: threads, connections and memory."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, TypeVar

from tornado.http1connection import HTTP1ServerConnection

from emuherd.protocol.messages import API
from emuherd.protocol.uploads import MAX_BUNDLE_BYTES

T = TypeVar("T")

#: Once all bodies together take this much memory, those that still grow move to the disk.
_MAX_BODY_MEMORY = 100 * 10**6
#: A large reply is held until it is read. While they take this much memory, no other is begun.
_MAX_REPLY_MEMORY, _LARGE_REPLY = 200 * 10**6, 10**6


class Lane:
    """The threads for one kind of request, so that no kind waits behind another."""

    def __init__(self, name: str, threads: int, max_requests: int) -> None:
        self._threads = ThreadPoolExecutor(threads, name)
        self._max_requests = max_requests
        self._requests = 0

    def is_full(self, *, for_result: bool) -> bool:
        """Whether so many requests wait that a new one should be turned away.

        A result that is on its way gets twice the room, as it must be read even to be refused. So a
        worker that has asked first, with an empty request, seldom sends in vain.
        """
        return self._requests >= (2 if for_result else 1) * self._max_requests

    def overflows(self) -> bool:
        """Whether so many wait that even one whose body has been read should be."""
        return self._requests >= 4 * self._max_requests

    async def run(self, function: Callable[[], T]) -> T:
        """Call a function in one of the threads, once it has its turn."""
        self._requests += 1
        try:
            return await asyncio.wrap_future(self._threads.submit(function))
        finally:
            self._requests -= 1

    def close(self) -> None:
        """Drop the requests that haven't begun. Their senders try again."""
        self._threads.shutdown(wait=False, cancel_futures=True)


class Resources:
    """One server's resources. Only its event loop uses them, so they need no lock.

    Attributes
    ----------
    sending
        How many bodies are on their way in, by the token that came with them.
    body_memory
        The bytes of bodies that are held in memory.
    reply_memory
        The bytes of the replies that are being sent.
    spool
        The folder for the other bodies.
    """

    def __init__(self, max_connections: int, spool: Path) -> None:
        # Uploads get one thread, as two that are always busy slow each other by a third.
        self.uploads = Lane("uploads", threads=1, max_requests=32)
        self.messages = Lane("messages", threads=2, max_requests=256)
        self.pages = Lane("pages", threads=6, max_requests=256)
        self.sending: Counter[str] = Counter()
        self.body_memory = self.reply_memory = 0
        self.spool = spool
        self._max_connections = max_connections
        self._connections: OrderedDict[HTTP1ServerConnection, None] = OrderedDict()
        self._tasks: set[asyncio.Task[None]] = set()

    def lane_for(self, method: str, path: str) -> Lane:
        """The lane of a request."""
        if not path.startswith(API):
            return self.pages
        return self.uploads if method == "PUT" else self.messages

    def has_room_for_reply(self, size: int) -> bool:
        """Whether a reply of so many bytes may be sent now."""
        return size < _LARGE_REPLY or self.reply_memory < _MAX_REPLY_MEMORY

    def note_activity(self, connection: HTTP1ServerConnection) -> None:
        """Note that a connection is in use. With too many open, close the one longest quiet."""
        self._connections[connection] = None
        self._connections.move_to_end(connection)
        if len(self._connections) > self._max_connections:
            self._connections.popitem(last=False)[0].stream.close()

    def note_closing(self, connection: HTTP1ServerConnection) -> None:
        """Note that a connection has closed."""
        self._connections.pop(connection, None)

    def in_background(self, work: Coroutine[None, None, None]) -> None:
        """Start a task, and hold it until it ends, as the event loop doesn't."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def close(self) -> None:
        """Stop the threads."""
        for lane in (self.uploads, self.messages, self.pages):
            lane.close()


class Body:
    """A request's body as it arrives: in memory while there is room, and else in a file."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._file = SpooledTemporaryFile(dir=str(resources.spool))  # noqa: SIM115
        self._memory: int | None = 0  # None once it is on the disk.

    def append(self, chunk: bytes) -> None:
        """Add the next bytes."""
        self._file.write(chunk)
        if self._memory is not None:
            self._memory += len(chunk)
            self._resources.body_memory += len(chunk)
            if self._memory > MAX_BUNDLE_BYTES or self._resources.body_memory > _MAX_BODY_MEMORY:
                self._release_memory()
                self._file.rollover()

    def rewound(self) -> IO[bytes]:
        """The whole body, to be read from its start."""
        self._file.seek(0)
        return self._file

    def close(self) -> None:
        """Free its memory or its file."""
        self._release_memory()
        with suppress(OSError):  # The disk is full, and the bytes are no longer needed.
            self._file.close()

    def _release_memory(self) -> None:
        self._resources.body_memory -= self._memory or 0
        self._memory = None
