import gzip
import random
import tracemalloc
import zlib
from encodings.aliases import aliases

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.transport.wire import response
from webhooks.transport.decoding import codec_of, decompressed
from webhooks.transport.excerpts import excerpt

TEXT = "注文が見つかりません"
GZIP = b"Content-Encoding: gzip"
GZIPPED = gzip.compress(TEXT.encode(), mtime=0)


def charset(name):
    return b"Content-Type: text/plain; charset=" + name.encode()


@pytest.mark.parametrize(
    ("body", "headers", "shown"),
    [
        (GZIPPED, [GZIP], TEXT),
        (GZIPPED, [b"content-encoding: X-GZIP "], TEXT),
        (zlib.compress(TEXT.encode()), [b"Content-Encoding: deflate"], TEXT),
        (zlib.compress(TEXT.encode(), wbits=-15), [b"Content-Encoding: deflate"], TEXT),
        (GZIPPED[:-8], [GZIP], TEXT),
        (GZIPPED[:-8] + b"bad sums", [GZIP], TEXT),
        (GZIPPED[:5], [GZIP], ""),
        (TEXT.encode(), [b"Content-Encoding: identity"], TEXT),
        (TEXT.encode("shift_jis"), [charset("Shift_JIS")], TEXT),
        ("①".encode("cp932"), [charset("Shift_JIS")], "①"),
        (TEXT.encode("euc_jp"), [b'content-type: text/html;CHARSET="EUC-JP"; a=b'], TEXT),
        (TEXT.encode("utf-16"), [charset("utf-16")], TEXT),
        (b"caf\xe9 \x80", [charset("ISO-8859-1")], "café €"),
        ("Ошибка".encode("cp1251"), [charset("windows-1251")], "Ошибка"),
        (gzip.compress(TEXT.encode("shift_jis"), mtime=0), [GZIP, charset("sjis")], TEXT),
        (b"+2AA-", [charset("utf-7")], "?"),
    ],
    ids=lambda value: ascii(value)[:40],
)
@pytest.mark.parametrize("status", [200, 500])
def test_a_reply_is_read_as_its_headers_declare(sender, serve, status, body, headers, shown):
    reply = sender.post(serve(response(status, body, *headers)).url)
    assert (reply.status, reply.body) == (status, shown)


def test_the_headers_of_an_interim_reply_declare_nothing(sender, serve):
    hints = b"HTTP/1.1 103 Early Hints\r\n%b\r\n\r\n" % charset("utf-16")
    assert sender.post(serve(hints + response(200, b"ok")).url).body == "ok"


@pytest.mark.parametrize(
    "name",
    ["", "nonsense", "zlib", "base64", "rot13", "idna", "punycode", "unicode_escape", "undefined", "é\0"],
)
def test_what_is_no_charset_is_read_as_utf_8(name):
    assert codec_of(charset(name)) == "utf_8"


@given(st.binary(min_size=1), st.integers(1, 1500))
def test_any_bytes_in_any_charset_give_a_storable_excerpt(piece, repeats):
    for codec in {codec_of(charset(name)) for name in aliases}:
        text = excerpt(piece * repeats, (), codec=codec)
        assert len(text.encode()) <= 4096
        assert "\0" not in text


def test_a_long_compressed_reply_gives_its_start(sender, serve):
    text = random.Random(1).randbytes(100_000).hex()
    assert sender.post(serve(response(200, gzip.compress(text.encode()), GZIP)).url).body == text[:4096]


def test_a_bomb_is_never_inflated():
    bomb = gzip.compress(b"x" * 10_000_000)[:-8] + b"bad sums"
    tracemalloc.start()
    content = decompressed(bomb, b"gzip")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert content == (b"x" * 4096, False)
    assert peak < 500_000


@given(st.binary(), st.integers(1, 3000), st.data())
def test_a_damaged_stream_gives_no_error_and_stays_bounded(piece, repeats, data):
    stream = bytearray(gzip.compress(piece * repeats, mtime=0))
    stream[data.draw(st.integers(2, len(stream) - 1))] ^= data.draw(st.integers(1, 255))
    assert len(decompressed(bytes(stream), b"gzip")[0]) <= 2 * 4096


@pytest.mark.parametrize(
    ("body", "header", "ending"),
    [
        (gzip.compress(b"bad a-long-credential!", mtime=0), GZIP, "bad ***!"),
        (gzip.compress(b"bad a-long-credential!", 0, mtime=0)[:-14], GZIP, "bad ***"),
        (gzip.compress(b"." * 4086 + b"a-long-credential", mtime=0), GZIP, ".***"),
        ("bad a-long-credential!".encode("utf-16"), charset("utf-16"), "bad ***!"),
        (("." * 2037 + "a-long-credential").encode("utf-16"), charset("utf-16"), ".***"),
        (b"\x82a-long-credential!", charset("Shift_JIS"), "\ufffd***!"),
    ],
    ids=["gzip", "gzip cut off", "gzip past the limit", "UTF-16", "UTF-16 past the limit", "wrong charset"],
)
def test_an_echo_is_masked_in_any_encoding(sender, serve, body, header, ending):
    reply = sender.post(serve(response(401, body, header)).url, hidden=["a-long-credential"])
    assert reply.body.endswith(ending)


def test_an_echo_that_is_cut_off_in_mid_character_is_masked():
    cut = "got a-long-cr".encode("utf-16-le")[:-1]
    assert excerpt(cut, ("a-long-credential",), complete=False, codec="utf_16_le") == "got ***"
