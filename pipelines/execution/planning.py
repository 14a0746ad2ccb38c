"""Manifest -> blocks: cuts large files, and bundles small ones."""

from __future__ import annotations

from typing import NamedTuple

from pipelines.formats.registry import format_named
from pipelines.model.job import Job
from pipelines.model.options import Options
from pipelines.sources.block import Block
from pipelines.sources.manifest import SourceFile

_SMALLEST, _LARGEST = 4 * 2**20, 512 * 2**20
_LARGEST_BUCKET = 128 * 2**20  # sorting slows down beyond it
_TIGHT_MEMORY = 2**31  # up to here, most of a thread's memory is kept for partials and their merging
_FILE_COST = 2**17  # opening a file and settling its layout, in bytes' worth of time
_COMPRESSED_COST = 6
_MAPPER_COST = 64
_CACHED_BUNDLES = 32
_MANY_FILES = 15_000


class Capacity(NamedTuple):
    """What a cluster offers. A task needs several times the bytes that it is given."""

    threads: int
    memory: int  # of the thread that has least

    @property
    def block_bytes(self) -> int:
        return min(max(self.memory // 64, (self.memory - _TIGHT_MEMORY) // 8, _SMALLEST), _LARGEST)

    @property
    def bucket_bytes(self) -> int:
        return min(self.memory // 20, _LARGEST_BUCKET)

    @property
    def key_bytes(self) -> int:
        """How much of one key's values a task can take."""
        return self.memory // 16

    @property
    def result_bytes(self) -> int:
        """How much of a result the client keeps in memory."""
        return self.memory // 5


def _cost(file: SourceFile) -> int:
    return _FILE_COST + file.size * max(format_named(file).cost, _COMPRESSED_COST if file.compression else 1)


def needs_processes(job: Job, files: list[SourceFile]) -> bool:
    """Whether they are worth their start. A mapper holds the GIL, and so does settling each file's layout."""
    return job.mapper is not None or len(files) > _MANY_FILES


def plan_blocks(
    files: list[SourceFile], all_files: list[SourceFile], options: Options, capacity: Capacity, mapper: bool
) -> list[Block]:
    """Few blocks of equal cost, since each is a task to schedule and a partial to merge."""
    slowness, threads = _MAPPER_COST if mapper else 1, capacity.threads
    costs = list(map(_cost, files))
    total = sum(costs)
    rounds = -(-total // (min(_LARGEST // slowness, capacity.block_bytes) * threads))
    size = options.block_size or max(_SMALLEST // slowness, -(-total // (rounds * threads)))
    # A bundle is cached as a whole, so an edit to one of its files costs all of them.
    bundle_size = min(size, sum(map(_cost, all_files)) // _CACHED_BUNDLES) if options.cache else size

    blocks: list[Block] = []
    bundle: list[SourceFile] = []
    filled = 0
    for file, cost in zip(files, costs, strict=True):
        parts = -(-(file.size if options.block_size else cost) // size)
        split = parts > 1 and file.size >= parts and file.can_split and format_named(file).can_split(options)
        if bundle and (split or filled + cost // 2 >= bundle_size):
            blocks.append(Block(tuple(bundle)))
            bundle, filled = [], 0
        if split:
            blocks += [Block((file,), file.size * i // parts, file.size * (i + 1) // parts) for i in range(parts)]
        else:
            bundle.append(file)
            filled += cost
    return [*blocks, Block(tuple(bundle))] if bundle else blocks
