"""What a column's name says of its numbers. Where it could mean two things, the reader asks."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

LOGARITHM = re.compile(r"(?i)(?<![a-z])(log(?!like|post)|ln|lg|dex\b)")
#: Other names for an axis, and for any measured value.
_SYMBOLS = {"ell": ("l", "multipole"), "z": ("redshift",), "mass": ("m",), "k": ("wavenumber",)}
VALUES = ("value", "data", "measurement")
VALUE_SYMBOLS = (*VALUES, "p", "pk", "dl", "dell")

_UNIT = re.compile(r"\s*(\[.*|\s\(.*|\([^()]*(pc|sun|odot|%|K\b).*)$")
_ARGUMENTS = re.compile(r"(?<=\w)\((k|z|l|ell|m|k, ?z)\)", re.IGNORECASE)
_LENGTH_OR_MASS = r"((?i:mpc|m_?\W{0,2}(sun|odot))|M_?☉)"
#: As h/Mpc, h^-3 Mpc^3, (Mpc/h)^3, Mpc^3 h^-3 or kh.
_WITH_H = re.compile(
    rf"(?<![A-Za-z])(h[-\d^{{}}$*/(\\ \N{{MINUS SIGN}}]{{0,9}}|H/){_LENGTH_OR_MASS}"
    rf"|{_LENGTH_OR_MASS}[-\d^{{}}$*\\ ]{{0,6}}(/ ?[hH]|h)(?![A-Za-z]| ?[=:])"
    r"|(?i:(?<![a-z])k[_/]?h(?![a-z]))"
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
    "min": "min|lo|low|lower|left|start|from",
    "max": "max|hi|high|upper|up|right|end|to",
    "centre": "eff|effective|mean|avg|av|mid|cen|cent|center|centre|bin|",
}
_ERROR_WORD = re.compile(
    "std|sig(?!n)|err|unc|var|cov|weight|prec|sys|noise|shot|^stat|^(sd|w|wt)$"
)
_SIDE = "minus|lower|low|lo|down|neg|plus|upper|up|high|hi|pos"
_STD = (
    "(1|one)?(std(dev|err|error)?|stdev|sd|sigma|sig|errors?|err|unc|uncertainty"
    "|standard(deviation|error))"
)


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

    def edge_of(self, axis: str, *, first: bool) -> Edge | None:
        """Whether it is a place on that axis, or an edge of bins. 'bin_min' is the first axis's."""
        symbols = "|".join([squashed(axis), *_SYMBOLS.get(axis, ())])
        unit = "((over)?h?(over)?(mpc)?1?)" if axis == "k" else ""
        for edge, words in _EDGES.items():
            before = f"({words})({symbols}){unit}"
            after = f"({symbols}){unit}(bin|b|c)?({words}){unit}"
            if re.fullmatch(f"(bin)?({before}|{after})(edge)?", self.name):
                return edge
            if first and re.fullmatch(f"bin(?=..)({words})(edge)?", self.name):
                return edge
        return None

    def is_error(self, values: Collection[str]) -> bool:
        """Of any kind, if the values' column has one of those names."""
        return bool(_ERROR_WORD.search(self.name)) or self.error_power(values) is not None

    def error_power(self, values: Collection[str]) -> int | None:
        """The power of the std that it holds: 1, 2 for a variance, or -2. None if it is unclear."""
        value = f"({'|'.join(filter(None, values))})k?"
        extra = f"({value}|tot|total|stat|abs|of|on|bar|diag){{0,3}}"
        std = f"({extra}{_STD}{extra}|(d|e|s|delta){value})"
        variance = f"({std}sq{extra}|{extra}(var|variance|cov){extra})"
        kinds = {1: std, 2: variance, -2: f"{extra}(i|inv|inverse){variance}|{std}invsq"}
        for power, pattern in kinds.items():
            if re.fullmatch(f"({_SIDE})?({pattern})({_SIDE})?{extra}", self.name[:60]):
                return power
        return None

    @property
    def side(self) -> str:
        """For one of two errors, the word that says which."""
        found = re.search(f"^({_SIDE})|({_SIDE})$", self.name)
        return found[0] if found else ""


def squashed(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def has_h(text: str) -> bool | None:
    """Whether the lengths or masses that a text mentions are in h units. None if it has none."""
    text = re.sub(r"(?i)km\W*s\W*1?\W*mpc", "", unicodedata.normalize("NFKC", text))  # H0's unit.
    if _WITH_H.search(text):
        return True
    return False if re.search(_LENGTH_OR_MASS, text) else None


def unit_words(unit: str) -> set[str]:
    """What two spellings of one unit share. It leaves out powers and h, but not a factor."""
    unit = unicodedata.normalize("NFKC", unit).replace("Mpc", " Mpc ").casefold()
    unit = re.sub(r"(\N{GREEK SMALL LETTER MU}|mu|micro)\W*k", "uk", unit)
    unit = re.sub(r"m_?\W*(sun|sol|odot)|m_?[☉⊙]", " msun ", unit)
    return set(re.findall(r"[a-z%]+|10", unit)) - {"h", "cmb", "rm"}
