"""Manifest -> blocks. A block is what one Dask task reads: a range of one file, or several whole files."""

from __future__ import annotations

from dataclasses import dataclass

from pipelines.options import Options
from pipelines.reading.manifest import SourceFile

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")

_SMALLEST, _LARGEST = 4 * 2**20, 512 * 2**20
_FILE_COST = 2**17  # opening a file and settling its layout, in bytes' worth of time
_COMPRESSED_COST = 6
_MAPPER_COST = 64
_CACHED_BUNDLES = 32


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

    def __dask_tokenize__(self) -> int:
        """Spares Dask a walk through every file's fields. Tasks have unique names anyway."""
        return id(self)


def _cost(file: SourceFile) -> int:
    packed = file.compression or file.extension in WORKBOOKS + PARQUET
    return _FILE_COST + file.size * (_COMPRESSED_COST if packed else 1)


def _can_split(file: SourceFile, options: Options) -> bool:
    if file.compression or file.extension in WORKBOOKS:
        return False
    return file.extension in PARQUET or options.encoding == "utf-8"


def plan_blocks(
    files: list[SourceFile], all_files: list[SourceFile], options: Options, threads: int, mapper: bool
) -> list[Block]:
    """Few blocks of equal cost, since each is a task to schedule and a partial to merge."""
    slowness = _MAPPER_COST if mapper else 1
    costs = list(map(_cost, files))
    total = sum(costs)
    rounds = -(-total * slowness // (_LARGEST * threads))
    size = options.block_size or max(_SMALLEST // slowness, -(-total // (rounds * threads)))
    # A bundle is cached as a whole, so an edit to one of its files costs all of them.
    bundle_size = min(size, sum(map(_cost, all_files)) // _CACHED_BUNDLES) if options.cache else size

    blocks: list[Block] = []
    bundle: list[SourceFile] = []
    filled = 0
    for file, cost in zip(files, costs, strict=True):
        parts = -(-(file.size if options.block_size else cost) // size)
        split = parts > 1 and file.size >= parts and _can_split(file, options)
        if bundle and (split or filled + cost // 2 >= bundle_size):
            blocks.append(Block(tuple(bundle)))
            bundle, filled = [], 0
        if split:
            blocks += [Block((file,), file.size * i // parts, file.size * (i + 1) // parts) for i in range(parts)]
        else:
            bundle.append(file)
            filled += cost
    return [*blocks, Block(tuple(bundle))] if bundle else blocks
