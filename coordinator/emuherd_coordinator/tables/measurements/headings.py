"""What a column's name says of its numbers. Where it could mean two things, the reader asks."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from typing import Literal

LOGARITHM = re.compile(r"(?i)(?<![a-z])(log(?!like|post)|ln|lg|dex\b)")
#: Other names for an axis, and for any measured value.
_SYMBOLS = {"ell": ("l", "multipole"), "z": ("redshift",), "mass": ("m",), "k": ("wavenumber",)}
VALUES = ("value", "data", "measurement")
VALUE_SYMBOLS = (*VALUES, "p", "pk", "dl", "dell")

_UNIT = re.compile(r"\s*(\[.*|\s\(.*|\sin\s.*|\([^()]*(pc|sun|odot|%|K\b).*)$")
_ARGUMENTS = re.compile(r"(?<=\w)\((k|z|l|ell|m|k, ?z)\)", re.IGNORECASE)
_LENGTH_OR_MASS = r"((?i:mpc|m_?\W{0,2}(sun|odot))|M_?☉)"
#: As h/Mpc, h^-3 Mpc^3, (Mpc/h)^3, Mpc^3 h^-3 or kh.
_WITH_H = re.compile(
    rf"(?<![A-Za-z])(h[-\d^{{}}$*/(\\ \N{{MINUS SIGN}}]{{0,9}}|H/){_LENGTH_OR_MASS}"
    rf"|{_LENGTH_OR_MASS}[-\d^{{}}$*\\ ]{{0,6}}(/ ?[hH]|h)(?![A-Za-z]| ?[=:])"
    r"|(?i:(?<![a-z])k[_/]?h(?![a-z]))"
)
_H_IN_WORDS = re.compile(
    r"(?i)\b(no |not |without )?(in |any )?(little[- ]h\b(?! ?(=|is))|h[- ](units|scaled))"
)
#: Signs that change a name's meaning become words, before all others are dropped.
_SIGNS = {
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

Edge = Literal["min", "max", "centre"]
_EDGES: dict[Edge, str] = {
    "min": "min lo low lower left start from",
    "max": "max hi high upper up right end to",
    "centre": "eff effective mean avg av mid cen cent center centre",
}
_UNITS_OF_K = "h overh mpc mpc1 overmpc 1overmpc hmpc hmpc1 hovermpc"

#: A name of errors is one of these, with any of `_QUALIFIERS` around it.
_STDS = "std|stddev|stdev|sd|sigma|sig|(std|standard)?err(ors?)?|unc(ertainty)?|standarddeviation"
_VARIANCES = "var|variance|cov"
_SIDES = "minus|lower|low|lo|down|neg|plus|upper|up|high|hi|pos"
_QUALIFIERS = f"tot|total|stat|abs|of|on|in|bar|diag|1sigma|onesigma|{_SIDES}"
#: A name that holds one of these is of errors, if of no kind that can be read.
_ERROR_WORD = re.compile("std|sig(?!n)|err|unc|var|cov|weight|prec|sys|^stat|^(sd|w|wt)$")


@dataclass(frozen=True)
class Heading:
    typed: str
    #: In lower case, with only letters and digits, and without its unit or arguments.
    name: str
    unit: str

    @classmethod
    def parse(cls, typed: str) -> "Heading":
        text = re.sub(r"[$\\{}]", "", unicodedata.normalize("NFKC", typed.replace("²", "^2")))
        text = _ARGUMENTS.sub("", text.replace(" (k)", "(k)"))
        unit = found[0].strip() if (found := _UNIT.search(text)) else ""
        name = text.removesuffix(unit).strip().casefold()
        for sign, word in _SIGNS.items():
            name = re.sub(sign, word, name)
        return cls(typed, squashed(name), unit)

    def is_error(self, values: Collection[str]) -> bool:
        """Of any kind, if the values' column has one of those names."""
        return bool(_ERROR_WORD.search(self.name)) or self.error_power(values) is not None

    def error_power(self, values: Collection[str]) -> int | None:
        """The power of the std that it holds: 1, 2 for a variance, or -2. None if it is unclear."""
        value = "|".join(f"{each}k?" for each in values if each)
        extra = f"({value}|{_QUALIFIERS}){{0,4}}"
        kind = f"((1|one)?({_STDS})|(d|e|s|delta)({value})|(?P<variance>{_VARIANCES}))"
        pattern = f"{extra}(?P<inverse>i|inv|inverse)?{kind}{extra}(?P<power>sq|invsq)?{extra}"
        if not (found := re.fullmatch(pattern, self.name[:60])):
            return None
        power = {None: 1, "sq": 2, "invsq": -2}[found["power"]] * (2 if found["variance"] else 1)
        power = -power if found["inverse"] else power
        return power if power in (1, 2, -2) else None

    @property
    def side(self) -> str:
        """For one of two errors, the word that says which."""
        found = re.search(f"^({_SIDES})|({_SIDES})$", self.name)
        return found[0] if found else ""


def edge_names(axis: str, *, first: bool) -> dict[str, Edge]:
    """The names of places on an axis, and of its bins' edges. 'bin_min' is the first axis's."""
    symbols = [squashed(axis), *_SYMBOLS.get(axis, ())]
    symbols += [each + axis for each in symbols if len(each) > 4]  # As 'wavenumber k'.
    units = ["", *_UNITS_OF_K.split()] if axis == "k" else [""]
    stems = [*map("".join, product(["", "bin"], symbols, units, ["", "bin", "b", "c"]))]
    names: dict[str, Edge] = dict.fromkeys(stems, "centre")
    for edge, words in _EDGES.items():
        for stem, word, end in product(stems + ["bin"] * first, words.split(), [*units, "edge"]):
            names[stem + word + end] = names[word + stem + end] = edge
    return names


def squashed(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def has_h(text: str) -> bool | None:
    """Whether the lengths or masses that a text mentions are in h units. None if it has none."""
    text = re.sub(r"(?i)km\W*s\W*1?\W*mpc", "", unicodedata.normalize("NFKC", text))  # H0's unit.
    if said := _H_IN_WORDS.search(text):
        return not said[1]
    if _WITH_H.search(text):
        return True
    return False if re.search(_LENGTH_OR_MASS, text) else None


def unit_words(unit: str) -> set[str]:
    """What two spellings of one unit share. It leaves out powers and h, but not a factor."""
    unit = unicodedata.normalize("NFKC", unit).replace("Mpc", " Mpc ").casefold()
    unit = re.sub(r"(\N{GREEK SMALL LETTER MU}|mu|micro)\W*k", "uk", unit)
    unit = re.sub(r"m_?\W*(sun|sol|odot)|m_?[☉⊙]", " msun ", unit)
    return set(re.findall(r"[a-z%]+|10", unit)) - {"h", "cmb", "rm", "in", "units", "of"}
