"""A measurement's titles and comments may say that its columns aren't what their names say."""

import re

from emuherd.errors import InputError
from emuherd_coordinator.tables.table import Table

#: These hold telling words, and say nothing of what a column is.
_HARMLESS = re.compile(
    r"(cosmic|sample)[ -]variance|(inverse[ -])?variance[ -]weight\w*|\bloga\b|\blog_?m\w* ?="
    r"|\b(log|ln)\W{0,3}10\W{0,3}10|\blog\w*[ -]?(spac|bin|sampl|grid|normal|like)"
    r"|(spac|bin|sampl|even|uniform|\bper\b|\bd\b)\w* (\w+ )?(log|ln)"
    r"|d_?\W{0,2}(l|ell)\b.{0,40}pi"
)
_OF_VALUES = r"\b(log(10|arithm\w*|[kpm]|pk)?|ln[kpm]?|dex)(?![a-z])"
#: A confidence level, or a number of sigmas other than one. '1% errors' only gives their size.
_OF_ERRORS = (
    r"(?<![\d.])9\d(\.\d+)? ?(\\?%|per ?cent|c\.?l\b|conf)|(?<!\d)(?<!\d[ \\])(%|per ?cent)"
    r"|(?<![\w.=])(?<!= )(?!1(\.0*)?(?![\d.]))([\d.]{1,6}|two|three|twice the)[-*x$\\ ]{0,3}"
    r"(sigmas?|\N{GREEK SMALL LETTER SIGMA}|std|standard dev\w*)\b(?! ?=)"
)
#: By the power of the std that the errors are read as.
_ANOTHER_POWER = {1: r"|\b(i|inv)?var(iances?)?\b", 2: r"|inverse|\bivar", -2: ""}
#: The next two count only in a line on the errors, or where the columns have no names.
_BESIDE_ERRORS = r"relative|fractional|scaled|multipl(y|ied)|divided|fwhm|full.width|to.noise"
_BESIDE_STD = r"|\bweights?\b|squared|inverse|precision|(sigma|err\w*|std) ?(\^|\*\*)"
_ERRORS = r"\berr|uncert|sigma(?![_ ]?8)|\bstd|\bvar|\bcol"
_UNNAMED = r"|\bc_?(l|ell)\b|counts|n_?modes|\bcol(umn)?\W{0,2}\d|(d|st) col"


def check_comments(table: Table, power: int | None) -> None:
    """`power` is that of the std which the column of errors is read as, if there is one."""
    for comment in dict.fromkeys(table.comments):
        text, telling = _HARMLESS.sub(" ", comment.casefold()), _OF_VALUES
        if power:
            telling += f"|{_OF_ERRORS}{_ANOTHER_POWER[power]}"
        if not table.names or (power and re.search(_ERRORS, text)):
            telling += f"|{_BESIDE_ERRORS}{_BESIDE_STD * (power == 1)}"
        if word := re.search(telling + _UNNAMED * (not table.names), text):
            raise InputError(
                f"{table.path} has '{word[0]}' in its title or a comment, '{comment[:80]}'; give "
                "the values themselves, and their one-sigma errors in a column called std or "
                "variance, and remove that line."
            )
