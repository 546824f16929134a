"""Refuse a measurement whose titles or comments say that its columns aren't what they seem."""

import re

from emuherd.errors import InputError
from emuherd_coordinator.tables.table import Table

_HARMLESS_PHRASES = re.compile(
    r"(cosmic|sample)[ -]variance|(inverse[ -])?variance[ -]weight\w*|\bloga\b|\blog_?m\w* ?="
    r"|\b(log|ln)\W{0,3}10\W{0,3}10|\blog\w*[ -]?(spac|bin|sampl|grid|normal|like)"
    r"|(spac|bin|sampl|even|uniform|\bper\b|\bd\b)\w* (\w+ )?(log|ln)"
    r"|d_?\W{0,2}(l|ell)\b.{0,40}pi"  # The definition of D_ell, which mentions C_ell.
)
_LOGARITHMS = r"\b(log(10|arithm\w*|[kpm]|pk)?|ln[kpm]?|dex)(?![a-z])"
_NOT_ONE_SIGMA = (
    r"(?<![\d.])9\d(\.\d+)? ?(\\?%|per ?cent|c\.?l\b|conf)|(?<!\d)(?<!\d[ \\])(%|per ?cent)"
    r"|(?<![\w.=])(?<!= )(?!1(\.0*)?(?![\d.]))([\d.]{1,6}|two|three|twice the)[-*x$\\ ]{0,3}"
    r"(sigmas?|\N{GREEK SMALL LETTER SIGMA}|std|standard dev\w*)\b(?! ?=)"
)
_ANOTHER_POWER = {1: [r"\b(i|inv)?var(iances?)?\b"], 2: [r"inverse|\bivar"], -2: []}
_ABOUT_ERRORS = r"\berr|uncert|sigma(?![_ ]?8)|\bstd|\bvar|\bcol"
_RESCALED = r"relative|fractional|scaled|multipl(y|ied)|divided|fwhm|full.width|to.noise"
_NOT_A_STD = r"\bweights?\b|squared|inverse|precision|(sigma|err\w*|std) ?(\^|\*\*)"
_ABOUT_COLUMNS = r"\bc_?(l|ell)\b|counts|n_?modes|\bcol(umn)?\W{0,2}\d|(d|st) col"


def check_comments(table: Table, power: int | None) -> None:
    """Refuse a comment with a word that contradicts how the columns are read.

    `power` is that of the std which the column of errors is read as, or None if there is no such
    column. Harmless phrases, such as 'cosmic variance' or 'log-spaced', are taken out first. Then:

    - A word for logarithms always counts.
    - If there are errors, so does a word for another power of them, a confidence level, a number of
      sigmas other than one, or 'in percent'. '1% errors' only gives their size.
    - Commoner words, such as 'relative' or 'weights', count only in a comment about the errors, or
      if the columns have no names.
    - If they have none, so does any description of the columns, which may give another order.
    """
    for comment in dict.fromkeys(table.comments):
        text, patterns = _HARMLESS_PHRASES.sub(" ", comment.casefold()), [_LOGARITHMS]
        if power:
            patterns += [_NOT_ONE_SIGMA, *_ANOTHER_POWER[power]]
        if not table.names or (power and re.search(_ABOUT_ERRORS, text)):
            patterns += [_RESCALED, _NOT_A_STD] if power == 1 else [_RESCALED]
        patterns += [] if table.names else [_ABOUT_COLUMNS]
        if word := re.search("|".join(patterns), text):
            raise InputError(
                f"{table.path} has '{word[0]}' in its title or a comment, '{comment[:80]}'; give "
                "the values themselves, and their one-sigma errors in a column called std or "
                "variance, and remove that line."
            )
