"""The manifest: which files a run reads, and the state that each was in."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pipelines.sources.compression import DECOMPRESSORS

COMPRESSIONS = tuple(DECOMPRESSORS)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_EXTENSION = re.compile(r"\.(?<=..)[A-Za-z][A-Za-z0-9]{0,6}$")


class SourceFile(NamedTuple):
    name: str  # as messages show it
    store: str  # the URL that leads to its file system; empty for a local file
    path: str
    size: int
    stamp: str  # with `size`, what an edit changes
    sealed: bool  # whether every later edit is sure to change the stamp
    below: str = ""  # its path below the input that led to it: the value of the `path` column
    has_ranges: bool = True  # whether its server can send a part of it
    sheet: str = ""  # set while one sheet of a workbook is read

    @property
    def place(self) -> str:
        """What a line number refers to."""
        return f"{self.name}[{self.sheet}]" if self.sheet else self.name

    @property
    def identity(self) -> tuple[object, ...]:
        """All that the file's records depend on, so that equal identities may share a cached partial."""
        return self.name, self.below, self.path, self.size, self.stamp

    @property
    def folder_columns(self) -> dict[str, str | None]:
        """What folders such as `year=2026/` above the file say, as Hive and Spark write them. None is missing."""
        if "=" not in self.path + self.name:
            return {}
        # The name may be relative, and the path may have lost a link's name.
        pairs = (folder.partition("=") for place in (self.path, self.name) for folder in place.split("/")[:-1])
        return {
            unquote(column): None if value == _HIVE_NULL else unquote(value)
            for column, equals, value in pairs
            if column and equals
        }

    @property
    def compression(self) -> str | None:
        name = self.name.lower()
        return name[name.rindex(".") :] if name.endswith(COMPRESSIONS) else None

    @property
    def can_split(self) -> bool:
        """Whether a task can start in the middle of it."""
        return self.has_ranges and not self.compression

    @property
    def base_name(self) -> str:
        name = self.name.rpartition("/")[2]
        return name[: len(name) - len(self.compression or "")]

    @property
    def extension(self) -> str:
        match = _EXTENSION.search(self.base_name)
        return match[0].lower() if match else ""

    @property
    def stem(self) -> str:
        """The value of the `file` column."""
        return self.base_name[: len(self.base_name) - len(self.extension)]


@dataclass
class Manifest:
    files: list[SourceFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(vars(self)))

    @classmethod
    def load(cls, path: Path) -> Manifest:
        saved = json.loads(path.read_text())
        return cls([SourceFile(*file) for file in saved["files"]], saved["notes"], saved["seconds"])
