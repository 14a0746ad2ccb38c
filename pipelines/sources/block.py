"""A block is what one Dask task reads: a range of one file, or several whole files."""

from __future__ import annotations

from dataclasses import dataclass

from pipelines.sources.manifest import SourceFile


@dataclass(frozen=True, eq=False)
class Block:
    """The records that start in bytes [start, stop) of one file or, with no `stop`, all of `files`.

    A block begins at the first line end that it sees, which may turn out to be inside quotes. If so it
    is read again, `aligned` to where the block before it really stopped.
    """

    files: tuple[SourceFile, ...]
    start: int = 0
    stop: int | None = None
    aligned: bool = False

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files) if self.stop is None else max(0, self.stop - self.start)

    @property
    def ends_its_files(self) -> bool:
        return self.stop is None or self.stop == self.files[0].size
