"""Undoes the compression that a reply declares, and names the codec of its charset."""

import re
import zlib
from contextlib import suppress
from encodings.aliases import aliases
from functools import lru_cache

from webhooks.transport.reply import EXCERPT_BYTES

ACCEPTED_ENCODINGS = "gzip, deflate"
UTF_8 = "utf_8"

_GZIP_OR_ZLIB_START = re.compile(rb"\x1f\x8b|\x78[\x01\x5e\x9c\xda]")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_BARE_DEFLATE = -zlib.MAX_WBITS

_CHARSET = re.compile(rb';\s*charset\s*=\s*["\']?([\w.:-]+)', re.IGNORECASE)
# Servers declare the standard's name and send their vendor's superset of it.
_SUPERSETS = {
    "ascii": UTF_8,
    "latin_1": "cp1252",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
    "gb2312": "gb18030",
}
# A receiver's own words never reach `codecs`, which remembers every name that it is asked for, and also
# holds codecs that are no charset, some of them slow.
_CODECS = {
    name: _SUPERSETS.get(codec, codec)
    for alias, codec in aliases.items()
    for name in (alias, codec)
    if not codec.endswith("_codec") and codec not in ("rot_13", "mbcs", "tactis")
} | {"windows_31j": "cp932", "x_sjis": "cp932", "windows_874": "cp874", "koi8_u": "koi8_u"}


@lru_cache(maxsize=64)
def codec_of(content_type: bytes) -> str:
    """UTF-8, unless a charset that Python knows is declared."""
    match = _CHARSET.search(content_type)
    return _CODECS.get(match[1].decode().lower().replace("-", "_"), UTF_8) if match else UTF_8


def decompressed(data: bytes, content_encoding: bytes, most: int = EXCERPT_BYTES) -> tuple[bytes, bool]:
    """Its first `most` bytes or so, and whether that is all which `data` stands for."""
    encoding = content_encoding.strip().lower()
    if encoding in (b"gzip", b"x-gzip", b"deflate") and _GZIP_OR_ZLIB_START.match(data):
        return _inflated(data, _GZIP_OR_ZLIB, most)
    if encoding == b"deflate":  # Some servers leave out zlib's wrapping.
        return _inflated(data, _BARE_DEFLATE, most)
    return data, True


def _inflated(data: bytes, window: int, most: int) -> tuple[bytes, bool]:
    with suppress(zlib.error):
        stream = zlib.decompressobj(window)
        return stream.decompress(data, most), stream.eof and not stream.unused_data
    # An error takes the output of its call with it. Go again by the byte, to keep what came before.
    stream, content = zlib.decompressobj(window), b""
    with suppress(zlib.error):
        for position in range(min(len(data), EXCERPT_BYTES)):
            content += stream.decompress(data[position : position + 1])
    return content, False
