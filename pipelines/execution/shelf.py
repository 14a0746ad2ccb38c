"""The cache as workers see it: a folder of partials. Each is a zip file of Arrow columns, and of how they fit together.

Nothing is pickled, so whoever can write to a shared cache cannot run code through it.
"""

from __future__ import annotations

import fcntl
import io
import signal
import sys
import uuid
import zipfile
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import polars as pl

from pipelines.aggregate.partial import Partial, Piece
from pipelines.model.measures.measure import State
from pipelines.model.measures.vectors import Vector
from pipelines.sources.manifest import SourceFile
from pipelines.sources.storage import Storage

_LAYOUT = "layout.msgpack"


def has_writer(file: SourceFile) -> bool:
    """Whether a program has a local file open for writing. Through a memory map, it can leave the times unchanged.

    Linux tells by refusing a lease, which is given back at once.
    """
    if file.store or sys.platform != "linux":
        return False
    try:
        with open(file.path, "rb", buffering=0) as opened:
            fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)  # a writer's arrival would otherwise end this process
            fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as refusal:
        return isinstance(refusal, BlockingIOError)
    return False


@dataclass(frozen=True)
class Shelf:
    """`marker` is a file that the client has seen in the folder. A worker that does not see it has another folder."""

    location: str
    storage: Storage
    marker: str
    kinds: tuple[type[State], ...]

    def store(self, partial: Partial, entry: str) -> str | None:
        """The name of the new file, or None if it cannot be written."""
        name, columns = f"{entry}.{uuid.uuid4().hex[:12]}.part", list[pl.Series]()

        def column(item: Any) -> Any:
            if isinstance(item, Vector):
                return column(item.values), item.codes, item.places
            columns.append(pl.Series(item))
            return len(columns) - 1

        layout = msgspec.msgpack.encode([(p.keys, p.records, p.states) for p in partial.pieces], enc_hook=column)
        try:
            system, folder = self.storage.locate(self.location)
            if not system.exists(f"{folder}/{self.marker}"):
                return None
            with system.open(f"{folder}/{name}", "wb") as target, zipfile.ZipFile(target, "w") as archive:
                archive.writestr(_LAYOUT, layout)
                for at, series in enumerate(columns):
                    archive.writestr(f"{at}.arrow", series.to_frame("values").write_ipc(None).getbuffer())
        except Exception:  # each store has exceptions of its own
            return None
        return name

    def load(self, name: str) -> Partial | None:
        """None if it is gone or, as zip's checksums tell, damaged."""

        def column(kind: type, saved: Any) -> Any:
            if kind is Vector:
                values, codes, places = saved
                return Vector(column(pl.Series, values), None if codes is None else column(np.ndarray, codes), places)
            series = pl.read_ipc(archive.read(f"{saved}.arrow")).to_series()
            return series if kind is pl.Series else series.to_numpy()

        layout = tuple[list[Vector], np.ndarray, tuple[self.kinds]]  # type: ignore[name-defined]
        try:
            system, folder = self.storage.locate(self.location)
            with zipfile.ZipFile(io.BytesIO(system.cat_file(f"{folder}/{name}"))) as archive:
                pieces = msgspec.msgpack.decode(archive.read(_LAYOUT), type=list[layout], dec_hook=column)
        except Exception:
            return None
        return Partial([Piece(keys, records, list(states)) for keys, records, states in pieces])
