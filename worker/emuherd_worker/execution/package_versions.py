"""Which version of a package this process has imported, whatever the installed metadata says."""

import sys
from functools import cache
from importlib.metadata import packages_distributions, version

from packaging.utils import canonicalize_name, canonicalize_version


@cache
def imported_version(package: str) -> str:
    """The `__version__` of the distribution's imported module, or its metadata's if it has none.

    A copy earlier on the path, or an upgrade since the import, makes the two differ.
    """
    installed = version(package)
    for module, distributions in packages_distributions().items():
        if canonicalize_name(package) in map(canonicalize_name, distributions):
            imported = str(getattr(sys.modules.get(module), "__version__", installed))
            if canonicalize_version(imported) != canonicalize_version(installed):
                return imported
    return installed
