"""Publishing as one file, which is written elsewhere and then put in place in one step."""

from __future__ import annotations

import functools
import os
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path

import polars as pl

from pipelines.model.result import Result
from pipelines.sinks import contents, encoding
from pipelines.sinks.local import check_writable, keep_access
from pipelines.sinks.staging import staging_folder, sync
from pipelines.sinks.xlsx import write_xlsx
from pipelines.sources.storage import Storage, is_url, local_path, redacted

_WRITERS: dict[str, Callable[[pl.LazyFrame, Path], None]] = {
    ".csv": functools.partial(encoding.write_encoded, encoding.spreadsheet_csv),
    ".tsv": functools.partial(encoding.write_encoded, encoding.tsv),
    ".jsonl": functools.partial(encoding.write_encoded, encoding.json_lines),
    ".parquet": encoding.write_parquet,
    ".xlsx": write_xlsx,
}
_IS_FOLDER = "it is a folder, and its name is a file's. Pass another --output, or end this one with / for a folder"


def is_single_file(output: str) -> bool:
    return output.lower().endswith(tuple(_WRITERS))


class SingleFile:
    def __init__(self, location: str, storage: Storage) -> None:
        self._write = _WRITERS["." + location.rpartition(".")[2].lower()]
        self._store, self._path = None, os.path.realpath(local_path(location))  # a link stays
        self._shown = redacted(location) if is_url(location) else local_path(location)
        if is_url(location):
            self._store, self._path = storage.locate(location)

    def check(self) -> None:
        if self._store is not None:
            if self._store.isdir(self._path):
                raise contents.refusal(self._shown, _IS_FOLDER)
            probe = f"{self._path.rpartition('/')[0]}/_probe-{uuid.uuid4().hex}"
            self._store.pipe_file(probe, b"")  # only writing shows whether the bucket may be written to
            self._store.rm_file(probe)
            return
        path = Path(self._path)
        if path.is_dir():
            raise contents.refusal(self._shown, _IS_FOLDER)
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise contents.refusal(self._shown, "it is read-only, or no plain file. Pass another --output")
        check_writable(path.parent, path, self._shown)

    def replace(self, result: Result) -> str:
        path = Path(self._path)
        with staging_folder(path.parent if self._store is None else Path(tempfile.gettempdir())) as staging:
            self._write(result.scan(), new := staging / "new")
            if self._store is None:
                keep_access(path, new)
                sync(new)
                new.replace(path)
                sync(path.parent)
            else:
                self._store.put_file(str(new), self._path)
        return self._shown
