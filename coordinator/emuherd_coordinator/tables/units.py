"""What a table's words say of its units: whether they hold h, and whether values are logarithms."""

import re
import unicodedata

LOGARITHM = re.compile(r"(?i)(?<![a-z])(log(?!like|post)|ln|lg|dex\b)")
_MPC_OR_MSUN = r"((?i:mpc|m_?\W{0,2}(sun|odot))|M_?☉)"
_H_IN_SYMBOLS = re.compile(
    rf"(?<![A-Za-z])(h[-\d^{{}}$*/(\\ \N{{MINUS SIGN}}]{{0,9}}|H/){_MPC_OR_MSUN}"  # h^-3 Mpc^3
    rf"|{_MPC_OR_MSUN}[-\d^{{}}$*\\ ]{{0,6}}(/ ?[hH]|h)(?![A-Za-z]| ?[=:])"  # Mpc/h, Mpc^3 h^-3
    r"|(?i:(?<![a-z])k[_/]?h(?![a-z]))"  # kh, k/h
)
_H_IN_WORDS = re.compile(
    r"(?i)\b(?P<no>no |not |without )?(in |any )?(little[- ]h\b(?! ?(=|is))|h[- ](units|scaled))"
)


def in_h_units(*texts: str) -> bool | None:
    """Whether the lengths or masses in these texts are in h units. None if they mention neither.

    Words such as 'not in h units' decide before symbols do. The Mpc in H0's unit doesn't count.
    """
    text = re.sub(r"(?i)km\W*s\W*1?\W*mpc", "", unicodedata.normalize("NFKC", " | ".join(texts)))
    if words := _H_IN_WORDS.search(text):
        return not words["no"]
    if _H_IN_SYMBOLS.search(text):
        return True
    return False if re.search(_MPC_OR_MSUN, text) else None


def unit_words(unit: str) -> set[str]:
    """The words that all spellings of a unit share: not its powers or h, but any factor of ten."""
    unit = unicodedata.normalize("NFKC", unit).replace("Mpc", " Mpc ").casefold()
    unit = re.sub(r"(\N{GREEK SMALL LETTER MU}|mu|micro)\W*k", "uk", unit)
    unit = re.sub(r"m_?\W*(sun|sol|odot)|m_?[☉⊙]", " msun ", unit)
    return set(re.findall(r"[a-z%]+|10", unit)) - {"h", "cmb", "rm", "in", "units", "of"}
