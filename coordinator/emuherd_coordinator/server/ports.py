"""Choose ports, and say plainly when one is taken."""

import os
import socket

from emuherd.errors import EmuherdError


def choose_port(interface: str, wanted: int | None, usual: int, option: str) -> int:
    """The wanted port, as volunteers rely on it. With none, the first free one from the usual."""
    for port in [wanted] if wanted else range(usual, min(usual + 100, 65536)):
        try:
            with socket.create_server((interface, port), family=_family(interface)):
                return port
        except OSError as error:
            trouble = (
                os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            )
    raise EmuherdError(
        f"Can't listen on port {wanted or usual} of {interface} ({trouble}); free it, or choose "
        f"another with {option}."
    )


def _family(interface: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in interface else socket.AF_INET
