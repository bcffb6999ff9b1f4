import re
from urllib.parse import unquote_to_bytes

import pytest
from hypothesis import given
from hypothesis import strategies as st

from webhooks.transport.urls import InvalidUrl, clean_url, mask_url, origin, parse_url


def test_a_pasted_url_is_trimmed_and_otherwise_kept():
    assert clean_url(" HTTP://my_app/A?sig=a%2Bb\n") == "http://my_app/A?sig=a%2Bb"
    longest = "https://gotify/".ljust(4096, "x")
    assert clean_url(longest) == longest


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "empty"),
        ("example.com", "http://"),
        ("ftp://example.com", "http://"),
        ("httpſ://example.com", "http://"),
        ("http:///path", "no host"),
        ("http://user:s3cret@example.com", "`headers` or `token`"),
        ("http://example.com\\@other.com", "backslash"),
        ("http://example.com/a b", "space"),
        ("http://example.com/a\r\nb", "control"),
        ("http://example.com/\0", "control"),
        ("http://example.com/\ud800", "control"),
        ("http://example.com:0", "port"),
        ("http://example.com:65536", "port"),
        ("http://example.com:８０", "port"),
        ("http://::1", "brackets"),
        ("http://[example.com]", "IPv6"),
        ("http://[fe80::1%25eth0]", "zone"),
        ("http://1.2.3.256", "numeric"),
        ("http://4294967296", "numeric"),
        ("http://a..b", "host name"),
        ("http://%31.example", "host name"),
        ("http://a／b.example", "host"),
        ("http://" + "a" * 64, "host name"),
        ("http://example.com/" + "x" * 4096, "4096"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_url_is_refused_with_its_cause(url, cause):
    with pytest.raises(InvalidUrl, match=cause) as refusal:
        clean_url(url and url + "?token=s3cret")
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    "host", ["127.0.0.1.", "2130706433", "0x7F000001", "0177.0.0.1", "127.1", "１２７。0。0。1"]
)
def test_a_numeric_host_in_any_spelling_is_an_address(host):
    assert str(parse_url(f"http://{host}").origin.address) == "127.0.0.1"


@pytest.mark.parametrize(
    ("url", "expected_origin", "host_header", "path"),
    [
        ("HTTPS://Example.COM", "https://example.com:443", "example.com", "/"),
        ("http://example.com:443?a#b", "http://example.com:443", "example.com:443", "/?a"),
        ("http://[0:0::1]:8080/x", "http://[::1]:8080", "[::1]:8080", "/x"),
        ("http://a_b.bücher.de/é", "http://a_b.xn--bcher-kva.de:80", "a_b.xn--bcher-kva.de", "/%C3%A9"),
    ],
)
def test_a_url_is_read_into_its_origin_host_and_path(url, expected_origin, host_header, path):
    assert (origin(url), parse_url(url).host_header, parse_url(url).path) == (
        expected_origin,
        host_header,
        path,
    )


@pytest.mark.parametrize(
    ("url", "masked"),
    [
        ("https://a.test/p", "https://a.test/p"),
        ("https://a.test/p?token=x&b=y=z", "https://a.test/p?token=***&b=***"),
        ("https://a.test/?bare-token", "https://a.test/?***"),
        ("https://a.test/?dG9rZW4=", "https://a.test/?***"),
        ("https://me:pw@a.test/#key", "https://***@a.test/#***"),
        ("https://a.test/services/T01/B01/Zx81kQ0pLm4Ya7Rt2Vw9Hs3D", "https://a.test/services/T01/B01/***"),
        ("https://a.test/bot123456:ABC-DEF1234ghIkl/send?chat=7", "https://a.test/***/send?chat=***"),
        (
            "https://a.test/0123456789012345678/01234567890123456789/",
            "https://a.test/0123456789012345678/***/",
        ),
        ("https://a.test/qzjxkvwpbfmgyhdlcrtnsu", "https://a.test/***"),
        (
            "https://a.test/incoming-order_notifications.php",
            "https://a.test/incoming-order_notifications.php",
        ),
        ("https://hooks-42.eu-west-1.a.test:8443/p", "https://hooks-42.eu-west-1.a.test:8443/p"),
        ("//hooks-42.eu-west-1.a.test/Zx81kQ0pLm4Ya7Rt2Vw9", "//hooks-42.eu-west-1.a.test/***"),
        ("Zx81kQ0pLm4Ya7Rt2Vw9/next", "***/next"),
    ],
)
def test_credentials_in_a_url_are_masked(url, masked):
    assert mask_url(url) == mask_url(masked) == masked


@given(st.lists(st.sampled_from([*"/@?#=&:a*", "//", "https://", "A1" * 9, "word-" * 4])).map("".join))
def test_masking_twice_changes_nothing_more(text):
    assert mask_url(mask_url(text)) == mask_url(text)


@given(st.text('aF09/?%|{}[]^`"<>é+&=:@'))
def test_a_path_is_sent_valid_and_with_its_meaning_kept(text):
    path = parse_url(f"http://a.test/{text}").path
    assert re.fullmatch(r"(?:[aF09/?+&=:@]|%[0-9A-Fa-f]{2})+", path)
    assert unquote_to_bytes(path) == unquote_to_bytes(f"/{text}")
    assert parse_url(f"http://a.test{path}").path == path


@given(st.text() | st.text("a1.:/[]@?#%=&xé。"))
def test_any_text_is_refused_or_safe_to_put_in_a_request(text):
    url = f"http://{text}"
    assert "s3cret" not in mask_url(f"{url}?token=s3cret")
    try:
        target = parse_url(clean_url(url))
    except InvalidUrl:
        return
    assert all("!" <= character <= "~" for character in target.host_header + target.path)
