"""Which characters of others' text are safe to show, in a page, a log or a terminal."""

import re
import unicodedata

#: What `str.isprintable` refuses, although names need it. None of it can move or hide other text.
_ALSO_PRINTABLE = re.compile(
    "["
    "\u00a0\u3000"  # The no-break and the ideographic space.
    "\u200c\u200d"  # The non-joiner of Persian, and the joiner of Indic scripts and emoji.
    "\U0001f000-\U0001faff"  # Emoji, even those that are newer than this Python.
    "\U000e0061-\U000e007a\U000e007f"  # The tags that spell a flag such as Scotland's.
    "]"
)


def is_printable(text: str) -> bool:
    """Whether the text has no control character, line break or change of writing direction."""
    return _ALSO_PRINTABLE.sub("", text).isprintable()


def is_blank(text: str) -> bool:
    """Whether the text has only spaces, joiners and marks, which show nothing by themselves."""
    return all(unicodedata.category(character) in ("Zs", "Cf", "Mn") for character in text)
