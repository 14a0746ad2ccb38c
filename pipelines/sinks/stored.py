"""Reads published outputs back, from a disk or an object store."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import posixpath
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import polars as pl

from pipelines.errors import InputError, excerpt
from pipelines.model.result import REJECT_SCHEMA, Result
from pipelines.model.summary import FORMAT_VERSION, Summary
from pipelines.sinks import contents
from pipelines.sources.storage import SUCCESS, Storage, redacted

_FOLDERS = ("", f"{contents.EXTRAS}/")
_CHUNK_BYTES = 8 * 2**20
_BATCH_ROWS = 2**16


def good_runs(output_root: str, storage: Storage) -> list[str]:
    """The complete outputs under a job's output root, oldest first."""
    with storage.failures("list", output_root):
        system, root = storage.locate(output_root)
        try:
            names = contents.run_names(posixpath.basename(path.rstrip("/")) for path in system.ls(root, detail=False))
        except FileNotFoundError:
            return []
        return [f"{output_root.rstrip('/')}/{name}" for name in names if system.exists(f"{root}/{name}/{SUCCESS}")]


def file_names(output: str, storage: Storage) -> list[str]:
    """The files that an output holds, without their `_report/`."""
    with storage.failures("list", output):
        system, path = storage.locate(output)
        folders = ((prefix, system.ls(f"{path.rstrip('/')}/{prefix}", detail=False)) for prefix in _FOLDERS)
        names = [prefix + posixpath.basename(name) for prefix, listed in folders for name in listed]
    return [posixpath.basename(name) for name in contents.in_upload_order(names)]


def read_file(output: str, name: str, storage: Storage) -> bytes:
    """One of an output's own files, with or without its `_report/`. No other name is read."""
    location = f"{output.rstrip('/')}/{_own_name(name)}"
    with storage.failures("read", location):
        system, path = storage.locate(location)
        return system.cat_file(path)


def stream_file(output: str, name: str, storage: Storage) -> Iterator[bytes]:
    """`read_file` in chunks. A file that cannot be opened raises here, and not at the first chunk."""
    location = f"{output.rstrip('/')}/{_own_name(name)}"

    def chunks() -> Iterator[bytes]:
        with storage.failures("read", location), _opened(location, storage) as file:
            yield from iter(lambda: file.read(_CHUNK_BYTES), b"")

    return itertools.chain([next(rest := chunks(), b"")], rest)


def stream_zip(output: str, storage: Storage) -> Iterator[bytes]:
    """The whole folder as a zip archive. Unpacked, it is an output folder again."""
    names, summary = file_names(output, storage), read_file(output, contents.SUMMARY, storage)

    def chunks() -> Iterator[bytes]:
        pipe = _Pipe()
        with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name in map(_own_name, names):
                with archive.open(name, "w", force_zip64=True) as member:
                    for chunk in stream_file(output, name, storage):
                        member.write(chunk)
                        yield pipe.take()
            if read_file(output, contents.SUMMARY, storage) != summary:
                raise InputError("it was replaced during the download", redacted(output))
        yield pipe.take()

    return chunks()


def read_account(output: str, storage: Storage) -> Summary:
    try:
        saved = json.loads(read_file(output, contents.SUMMARY, storage))
        if saved["format_version"] <= FORMAT_VERSION:
            return Summary.from_json(saved)
    except (ValueError, KeyError, TypeError):
        raise InputError("its summary.json is damaged, or is not Tallyflow's", redacted(output)) from None
    raise InputError(f"its format version {saved['format_version']} needs a newer Tallyflow", redacted(output))


def open_result(output: str, storage: Storage) -> Result:
    """Its rows are fetched when they are asked for. The account counts the rejects, and rejects.csv lists them."""
    from polars.io.plugins import register_io_source

    def scan(columns: list[str] | None, keep: pl.Expr | None, limit: int | None, _: object) -> Iterator[pl.DataFrame]:
        with _parquet(output, storage) as file:
            for batch in file.iter_batches(_BATCH_ROWS, columns=columns or None):
                rows = pl.DataFrame(batch).slice(0, limit)
                yield rows if keep is None else rows.filter(keep)
                if limit is not None and not (limit := limit - len(rows)):
                    return

    account = read_account(output, storage)
    with _parquet(output, storage) as file:
        schema = pl.DataFrame(file.schema_arrow.empty_table()).schema
    return Result(register_io_source(scan, schema=schema), account, pl.DataFrame(schema=REJECT_SCHEMA), output)


def _own_name(name: str) -> str:
    known = next(filter(contents.is_ours, (folder + name for folder in _FOLDERS)), None)
    if known is None:
        raise InputError(f"an output folder has no file {excerpt(name)}")
    return known


def _opened(location: str, storage: Storage) -> IO[bytes]:
    system, path = storage.locate(location)
    return system.open(path, "rb", cache_type="none")


@contextlib.contextmanager
def _parquet(output: str, storage: Storage) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    location = f"{output.rstrip('/')}/{contents.PARQUET}"
    with storage.failures("read", location), _opened(location, storage) as source:
        try:
            yield pq.ParquetFile(source, pre_buffer=False)
        except pa.ArrowInvalid:
            raise InputError("its result.parquet is damaged", redacted(output)) from None


class _Pipe(io.RawIOBase):
    """Holds what is written until it is taken. It cannot seek, so `zipfile` never goes back."""

    def __init__(self) -> None:
        self._held: list[bytes] = []

    def write(self, data: Any) -> int:
        self._held.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        taken, self._held = b"".join(self._held), []
        return taken
