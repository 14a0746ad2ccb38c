"""The cache as workers see it: a folder of partials, each in MessagePack after a checksum.

Nothing is pickled, so whoever can write to a shared cache cannot run code through it.
"""

from __future__ import annotations

import functools
import uuid
import zlib
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import polars as pl

from pipelines.aggregate.partial import Partial, Piece
from pipelines.model.measures.measure import State
from pipelines.model.measures.vectors import Vector
from pipelines.sources.storage import Storage


@dataclass(frozen=True)
class Shelf:
    """`marker` is a file that the client has seen in the folder. A worker that does not see it has another folder."""

    location: str
    storage: Storage
    marker: str
    kinds: tuple[type[State], ...]

    def store(self, partial: Partial, entry: str) -> str | None:
        """The name of the new file, or None if it cannot be written."""
        name = f"{entry}.{uuid.uuid4().hex[:12]}.part"
        content = msgspec.msgpack.encode([(p.keys, p.records, p.states) for p in partial.pieces], enc_hook=_encoded)
        try:
            system, folder = self.storage.locate(self.location)
            if not system.exists(f"{folder}/{self.marker}"):
                return None
            system.pipe_file(f"{folder}/{name}", _checksum(content) + content)
        except Exception:  # each store has exceptions of its own
            return None
        return name

    def load(self, name: str) -> Partial | None:
        """None if it is gone or damaged."""
        try:
            system, folder = self.storage.locate(self.location)
            saved = memoryview(system.cat_file(f"{folder}/{name}"))
        except Exception:
            return None
        if saved[:4] != _checksum(saved[4:]) or len(saved) == 4:
            return None
        pieces = _decoder(self.kinds).decode(saved[4:])
        return Partial([Piece(keys, records, list(states)) for keys, records, states in pieces])


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)


@functools.cache
def _decoder(kinds: Any) -> msgspec.msgpack.Decoder:
    """States are dataclasses, so their own annotations say what they hold."""
    return msgspec.msgpack.Decoder(list[tuple[list[Vector], np.ndarray, tuple[kinds]]], dec_hook=_decoded)


def _encoded(column: np.ndarray | Vector) -> Any:
    if isinstance(column, np.ndarray):
        return column.dtype.str, column.tobytes()
    return column.values.to_frame("values").write_ipc(None).getvalue(), column.codes, column.places


def _decoded(kind: type, saved: Any) -> Any:
    if kind is np.ndarray:
        return np.frombuffer(saved[1], saved[0])
    values, codes, places = saved
    return Vector(pl.read_ipc(values).to_series(), codes and _decoded(np.ndarray, codes), places)
