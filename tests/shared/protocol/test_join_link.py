import pytest
from hypothesis import given
from hypothesis import strategies as st

from emuherd.errors import InputError
from emuherd.protocol.join_link import Address, JoinLink

HOSTS = st.sampled_from(["example.org", "192.0.2.1", "2001:db8::1"])
LINKS = st.builds(
    JoinLink,
    st.builds(Address, HOSTS, st.integers(1, 65535), st.just(True)),
    st.none() | st.binary(min_size=16, max_size=16).map(bytes.hex),
    st.none() | st.binary(min_size=32, max_size=32).map(bytes.hex),
)


@given(LINKS, st.integers(0, 150))
def test_a_link_survives_a_mail_program(link, place):
    text = str(link)
    assert JoinLink.parse(f" <{text[:place]}\n  {text[place:]}>.") == link


@given(LINKS, st.integers(1, 30))
def test_a_link_with_its_end_cut_off_is_refused(link, cut):
    with pytest.raises(InputError):
        JoinLink.parse(str(link)[:-cut])


def test_only_loopback_may_go_unencrypted():
    assert JoinLink.parse("http://127.0.0.1:80/join#open").address.port == 80
    with pytest.raises(InputError, match="unencrypted"):
        JoinLink.parse("http://example.org:80/join#open")
