"""The names that volunteers may choose."""

import pytest
from pydantic import ValidationError

from emuherd.console import printable
from emuherd.protocol.messages import JoinRequest


def request(name):
    return JoinRequest(invitation=None, name=name, team=name, host_name=name)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("\u0639\u0644\u06cc\u200c\u0631\u0636\u0627", id="Persian"),
        pytest.param("\u5c71\u7530\u3000\u592a\u90ce", id="Japanese"),
        pytest.param("\U0001f469\u200d\U0001f52c", id="joined emoji"),
        pytest.param("\U0001fa77", id="emoji of Unicode 15"),
        pytest.param(
            "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f", id="flag"
        ),
    ],
)
def test_a_name_in_any_script_is_taken_and_printed_whole(name):
    assert printable(request(name).name) == name
    assert printable(f"{name}\x1b") == f"{name} "


@pytest.mark.parametrize("character", "\x1b\n\x00\x9b\u202e\u2066\u2028\u200b")
def test_no_name_can_steer_a_terminal_or_turn_the_text_around(character):
    with pytest.raises(ValidationError, match="can't be printed"):
        request(f"A{character}B")
    assert printable(f"A{character}B") == "A B"


def test_a_name_of_joiners_alone_is_refused():
    with pytest.raises(ValidationError, match="nothing that can be seen"):
        request("\u200c \u200d")
