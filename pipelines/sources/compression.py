"""Decompresses a file by its ending. A file may hold several streams, as `cat` and parallel packers leave it."""

from __future__ import annotations

import bz2
import io
import lzma
import sys
from collections.abc import Callable
from typing import Any

from isal import igzip, igzip_lib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_READ_BYTES = 2**17


class _Streams(io.RawIOBase):
    """Python's own bz2 and lzma files take a damaged later stream, or xz's padding, for the end, and say nothing."""

    def __init__(self, packed: Any, new_decompressor: Callable[[], Any]) -> None:
        self._packed, self._new_decompressor = packed, new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        plain = b""
        while len(buffer) and not plain:
            data = b""
            if self._decompressor.eof:
                data = self._decompressor.unused_data
                while not (data := data.lstrip(b"\0")):
                    if not (data := self._packed.read(_READ_BYTES)):
                        return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input and not (data := self._packed.read(_READ_BYTES)):
                raise EOFError("it ends in the middle of a stream")
            plain = self._decompressor.decompress(data, len(buffer))
        buffer[: len(plain)] = plain
        return len(plain)


DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": igzip.open,
    ".bz2": lambda packed: _Streams(packed, bz2.BZ2Decompressor),
    ".xz": lambda packed: _Streams(packed, lzma.LZMADecompressor),
    ".zst": zstd.open,
    ".deflate": lambda packed: _Streams(packed, lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)),
}
# Hadoop frames these in ways of its own, which none of our libraries reads.
UNREAD = (".snappy", ".lz4", ".lzo")
