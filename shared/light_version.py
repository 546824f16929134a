"""The light install's version: emuherd's own, marked '+light'.

Given a wheel or a git URL, pip leaves in place an installed distribution of the same name and
version. Without the mark, the whole install would then fail to replace a light one.
"""

import re
from pathlib import Path

_SOURCE = (Path(__file__).parent / "emuherd" / "__init__.py").read_text(encoding="utf-8")
VERSION = re.findall(r'(?m)^__version__ = "(.+)"$', _SOURCE)[0] + "+light"
