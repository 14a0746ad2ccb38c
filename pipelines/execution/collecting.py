"""Gets a partial for every file, from the cache or by reading it, and keeps the account of them all."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from pipelines.errors import InputError
from pipelines.execution import cache as caching
from pipelines.execution.block_task import COUNTING_BYTES, Reading
from pipelines.execution.cache import Cache, Entry
from pipelines.execution.graph import Reader
from pipelines.execution.planning import Capacity, plan_blocks
from pipelines.execution.tasks import Held, Tasks
from pipelines.formats.account import Account
from pipelines.formats.plan import Plan
from pipelines.sources.manifest import SourceFile

# A partial of this size is always worth keeping. A larger one must be smaller than a few times its block.
_SMALL_PARTIAL = 2**20
_WORTH_KEEPING = 3


def uncovered(files: list[SourceFile], entries: list[Entry]) -> list[SourceFile]:
    covered = {file for entry in entries for file in entry.files}
    return [file for file in files if file not in covered]


class Collector:
    def __init__(self, tasks: Tasks, plan: Plan, capacity: Capacity, cache: Cache | None) -> None:
        self._tasks, self._plan, self._capacity, self._cache = tasks, plan, capacity, cache
        self._reader = Reader(tasks, plan, capacity.threads, cache.shelf if cache else None)
        self.account, self.held = Account(), list[Held]()
        self.reused: set[SourceFile] = set()
        self._entries_reused = 0
        self.cache_failed = False  # on some worker

    def collect(self, files: list[SourceFile], entries: list[Entry], progress: Callable[[int, int], None]) -> None:
        loading = self._reader.load([part for entry in entries for part in entry.parts])
        readings = self._readings(uncovered(files, entries), files)
        started = self._reader.read(readings)
        lost = self._reuse(entries, iter(self._tasks.received(loading)))
        if more := self._readings([file for file in files if file in lost], files):
            readings, started = readings + more, started + self._reader.read(more)
        if readings:
            total = sum(reading.block.size for reading in readings)
            self._enter(self._reader.aligned(readings, started, lambda done: progress(done, total)), len(readings))

    def is_worth_keeping(self, files: list[SourceFile]) -> bool:
        """Whether the whole run should get an entry of its own."""
        receipts = [held.receipt for held in self.held]
        if len(files) == 1 or (self._entries_reused == 1 and len(self.reused) == len(files)):
            return False
        is_modest = sum(receipt.nbytes for receipt in receipts) <= caching.MOST_BYTES // 4
        return is_modest and not any(receipt.cache_failed or receipt.has_writer for receipt in receipts)

    def _readings(self, files: list[SourceFile], all_files: list[SourceFile]) -> list[Reading]:
        if not files:
            return []
        plan, readings, entry = self._plan, [], None
        # One run's entries take no more than half of the cache.
        share = min(_WORTH_KEEPING, caching.MOST_BYTES / 2 / max(1, sum(file.size for file in files)))
        for block in plan_blocks(files, all_files, plan.options, self._capacity, plan.job.mapper is not None):
            if self._cache and block.start == 0:
                entry = self._cache.begin(block.files)
            readings.append(Reading(block, entry, max(_SMALL_PARTIAL, int(share * block.size))))
        return readings

    def _reuse(self, entries: list[Entry], loaded: Iterator[Held]) -> set[SourceFile]:
        """Take the entries that workers could load, and give the files of the others."""
        lost: set[SourceFile] = set()
        for entry in entries:
            parts = list(itertools.islice(loaded, len(entry.parts)))
            if self._cache and any(part.receipt.failure for part in parts):
                self._cache.drop(entry.name)
                lost.update(entry.files)
            else:
                self.account.add(entry.account, self._plan.options)
                self.held += parts
                self.reused.update(entry.files)
                self._entries_reused += 1
        return lost

    def _enter(self, outcomes: Iterator[tuple[Reading, Held]], count: int) -> None:
        """Enter each block's account with its true line numbers, and stop at a failure or too many rejects."""
        options, account, counted = self._plan.options, self.account, 0
        for number, (reading, held) in enumerate(outcomes, 1):
            block, receipt = reading.block, held.receipt
            if block.start == 0:
                lines, own, parts = 0, Account(), []
            if isinstance(failure := receipt.failure, InputError) and failure.line is not None:
                failure = InputError(failure.reason, failure.file, failure.line + lines)
            if failure is not None:
                raise failure
            account.add(receipt.account, options, lines)
            if account.rejected > options.allowed_rejects():
                counted += block.size
                if not receipt.complete or counted > COUNTING_BYTES or number == count:
                    raise account.too_many_rejects(options, complete=receipt.complete and number == count)
            elif self._cache and reading.entry:
                own.add(receipt.account, options, lines)
                parts.append(receipt.part or "")
                if block.ends_its_files and all(parts):
                    self._cache.commit(Entry(reading.entry, block.files, own, parts))
            lines += receipt.span.lines
            self.cache_failed |= receipt.cache_failed
            receipt.account = Account()  # its rejects need not be held twice
            self.held.append(held)
