"""Say what to install when a feature needs packages that an install may lack."""

from importlib.util import find_spec

from emuherd.errors import EmuherdError


class MissingExtraError(EmuherdError, ImportError):
    """A feature whose packages are not installed."""


def require_extra(extra: str, *packages: str) -> None:
    """Raise MissingExtraError unless these packages, which the extra installs, are there."""
    if missing := [name for name in packages if find_spec(name) is None]:
        raise MissingExtraError(
            f"This needs emuherd's extra '{extra}'; install what is missing with "
            f"'pip install {' '.join(missing)}'."
        )
