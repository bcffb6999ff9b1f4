import pytest
from hypothesis import given
from hypothesis import strategies as st

from webhooks.transport.excerpts import excerpt


@given(st.binary(min_size=1), st.integers(1, 1500), st.lists(st.text(), max_size=3))
def test_any_bytes_give_a_storable_excerpt(piece, repeats, hidden):
    text = excerpt(piece * repeats, tuple(hidden))
    assert len(text.encode()) <= 4096
    assert "\0" not in text


@pytest.mark.parametrize("echo", [b'a/b"c d', rb"a/b\"c d", rb"a\/b\"c d", b"a/b&quot;c d", b"a%2Fb%22c+d"])
def test_an_escaped_echo_is_masked(echo):
    assert excerpt(b"<%b>" % echo, ('a/b"c d',)) == "<***>"


def test_overlapping_credentials_are_masked_whole():
    assert excerpt(b"<abcdefgh>", ("abcde", "defgh", "bcde")) == "<***>"


def test_a_very_short_value_does_not_shred_the_text():
    assert excerpt(b"error 1 in line 10", ("1", "in", "")) == "error 1 in line 10"


def test_an_echo_that_is_cut_off_is_masked():
    assert excerpt(b"." * 4086 + b"a-long-credential", ("a-long-credential",)) == "." * 4086 + "***"
    assert excerpt(b"got a-long-cr", ("a-long-credential",), complete=False) == "got ***"
    assert excerpt(b"got a", ("a-long-credential",), complete=False) == "got a"
