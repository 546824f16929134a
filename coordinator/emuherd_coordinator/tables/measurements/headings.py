"""What a column's heading says of its numbers: an axis, a bin's edge, or some kind of error."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from typing import Literal

VALUE_WORDS = ("value", "data", "measurement")
VALUE_SYMBOLS = (*VALUE_WORDS, "p", "pk", "dl", "dell")
_ALIASES = {"ell": ("l", "multipole"), "z": ("redshift",), "mass": ("m",), "k": ("wavenumber",)}
_UNIT_SUFFIX = re.compile(r"\s*(\[.*|\s\(.*|\sin\s.*|\([^()]*(pc|sun|odot|%|K\b).*)$")
_ARGUMENTS = re.compile(r"(?<=\w)\((k|z|l|ell|m|k, ?z)\)", re.IGNORECASE)
_SIGNS_AS_WORDS = {
    r"(\^|\*\*)\(?-2\)?": "invsq",
    r"(\^|\*\*)2|squared": "sq",
    r"^1/": "inv",
    r"^(\+/?-|±)": "",
    r"^\+|\+$": "plus",
    r"^-|-$": "minus",
    "/": "over",
    r"\*": "times",
    "%": "percent",
    "\N{GREEK SMALL LETTER SIGMA}": "sigma",
    "\N{GREEK SMALL LETTER DELTA}": "delta",
}

BinPosition = Literal["min", "max", "centre"]
_POSITION_WORDS: dict[BinPosition, str] = {
    "min": "min lo low lower left start from",
    "max": "max hi high upper up right end to",
    "centre": "eff effective mean avg av mid cen cent center centre",
}
_UNITS_OF_K = "h overh mpc mpc1 overmpc 1overmpc hmpc hmpc1 hovermpc"

_STDS = "std|stddev|stdev|sd|sigma|sig|(std|standard)?err(ors?)?|unc(ertainty)?|standarddeviation"
_SIDES = "minus|lower|low|lo|down|neg|plus|upper|up|high|hi|pos"
_QUALIFIERS = f"tot|total|stat|abs|of|on|in|bar|diag|1sigma|onesigma|{_SIDES}"
_ANY_ERROR = re.compile("std|sig(?!n)|err|unc|var|cov|weight|prec|sys|^stat|^(sd|w|wt)$")


@dataclass(frozen=True)
class Heading:
    """A column's heading, split into a name that can be compared and a unit.

    Attributes
    ----------
    text
        The heading as the user typed it.
    name
        Its letters and digits in lower case, without its unit or its arguments. Signs that change
        its meaning become words, so '1/sigma(k)^2' is 'invsigmasq'.
    """

    text: str
    name: str
    unit: str

    @classmethod
    def parse(cls, text: str) -> "Heading":
        plain = re.sub(r"[$\\{}]", "", unicodedata.normalize("NFKC", text.replace("²", "^2")))
        plain = _ARGUMENTS.sub("", plain.replace(" (k)", "(k)"))
        unit = match[0].strip() if (match := _UNIT_SUFFIX.search(plain)) else ""
        name = plain.removesuffix(unit).strip().casefold()
        for sign, word in _SIGNS_AS_WORDS.items():
            name = re.sub(sign, word, name)
        return cls(text, alphanumeric(name), unit)

    def is_error(self, value_names: Collection[str]) -> bool:
        """Whether the column holds errors of any kind, even of one that can't be read."""
        return bool(_ANY_ERROR.search(self.name)) or self.error_power(value_names) is not None

    def error_power(self, value_names: Collection[str]) -> int | None:
        """The power of the std that the column holds: 1, 2 or -2. None if that is unclear.

        The name must be a word for a std or a variance, or the values' name after d, e, s or delta,
        as dP. It may be inverted or squared. Around it may stand only the values' name and harmless
        qualifiers, so 'P_err_total' is read, and 'rel_err' or 'sigma_lnP' is not.
        """
        value = "|".join(f"{name}k?" for name in value_names if name)
        extra = f"({value}|{_QUALIFIERS}){{0,4}}"
        kind = f"((1|one)?({_STDS})|(d|e|s|delta)({value})|(?P<variance>var|variance|cov))"
        pattern = f"{extra}(?P<inverse>i|inv|inverse)?{kind}{extra}(?P<power>sq|invsq)?{extra}"
        if not (match := re.fullmatch(pattern, self.name[:60])):
            return None
        power = {None: 1, "sq": 2, "invsq": -2}[match["power"]] * (2 if match["variance"] else 1)
        power = -power if match["inverse"] else power
        return power if power in (1, 2, -2) else None

    @property
    def side(self) -> str:
        """For the lower or the upper of two errors, the word that says which; otherwise empty."""
        return match[0] if (match := re.search(f"^({_SIDES})|({_SIDES})$", self.name)) else ""


def axis_headings(axis: str, *, is_first: bool) -> dict[str, BinPosition]:
    """Every name that a column for this axis may have, with the position in a bin that it gives.

    A name that mentions no axis, as 'bin_min', belongs to the observable's first.
    """
    symbols = [alphanumeric(axis), *_ALIASES.get(axis, ())]
    symbols += [word + axis for word in symbols if len(word) > 4]  # As 'wavenumber k'.
    units = ["", *_UNITS_OF_K.split()] if axis == "k" else [""]
    stems = [*map("".join, product(["", "bin"], symbols, units, ["", "bin", "b", "c"]))]
    names: dict[str, BinPosition] = dict.fromkeys(stems, "centre")
    stems += ["bin"] if is_first else []
    for position, words in _POSITION_WORDS.items():
        for stem, word, end in product(stems, words.split(), [*units, "edge"]):
            names[stem + word + end] = names[word + stem + end] = position
    return names


def alphanumeric(text: str) -> str:
    """A text's letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", text.casefold())
