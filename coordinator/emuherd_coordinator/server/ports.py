"""Choose ports, and say plainly when one is taken."""

import os
import socket

from emuherd.errors import EmuherdError


def choose_port(interface: str, wanted: int | None, usual: int, option: str) -> int:
    """Check that the wanted port is free. If none is wanted, find the first free from the usual."""
    family = socket.AF_INET6 if ":" in interface else socket.AF_INET
    for port in [wanted] if wanted else range(usual, min(usual + 100, 65536)):
        try:
            with socket.create_server((interface, port), family=family):
                return port
        except OSError as error:
            code = error.errno or 0  # A name that can't be resolved has a negative one.
            trouble = os.strerror(code) if code > 0 else error.strerror
    raise EmuherdError(
        f"Can't listen on port {wanted or usual} of {interface} ({trouble}); free it, or choose "
        f"another with {option}."
    )
