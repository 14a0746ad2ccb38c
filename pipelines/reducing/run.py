"""Manifest -> result: reuses what the cache has, reduces the rest on the cluster, and keeps the account."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from pipelines.errors import InputError, TallyflowError
from pipelines.reading.binding import Binder
from pipelines.reading.blocks import Block, plan_blocks
from pipelines.reading.intake import Plan
from pipelines.reading.ledger import Ledger
from pipelines.reading.manifest import Manifest, SourceFile
from pipelines.reducing import cluster
from pipelines.reducing.block_task import COUNTING_BYTES, Reduced
from pipelines.reducing.cache import Cache, fingerprint
from pipelines.reducing.graph import Reduction
from pipelines.reducing.look_alikes import settle_spellings
from pipelines.reducing.partial import Partial, joined, merge
from pipelines.reducing.reducer import reducer_table
from pipelines.reducing.summary import summarize
from pipelines.reducing.table import finished, measure_table
from pipelines.request import Request
from pipelines.result import Result


def reduce_manifest(request: Request, manifest: Manifest, progress: Callable[[int, int], None]) -> Result:
    began, started = time.perf_counter(), datetime.now(UTC)
    job, options = request.job, request.options
    if not job.mapper:
        Binder(job, options.columns)  # a wrong --columns needs no cluster to fail
    plan = Plan(job, options, request.storage)
    plan_fingerprint = fingerprint(plan) if options.cache else None
    cache = Cache(request.cache, plan, plan_fingerprint) if plan_fingerprint else None
    plan = dataclasses.replace(plan, options=dataclasses.replace(options, cache=cache is not None))

    ledger, partial, reused, entries = Ledger(), Partial(), set(), 0
    for entry in cache.reusable(manifest.files) if cache else ():
        ledger.add(entry.ledger, options)
        partial, entries = merge(partial, entry.partial), entries + 1
        reused.update(entry.files)

    buckets: list[Any] = []
    if fresh := [file for file in manifest.files if file not in reused]:
        buckets = _reduce_on_cluster(plan, fresh, manifest, ledger, cache, progress)
    if ledger.rejected > options.allowed_rejects(ledger.records):
        raise ledger.too_many_rejects(options, complete=True)
    if not ledger.records:
        raise InputError(f"no records in {manifest.files[0].name if len(manifest.files) == 1 else 'any file'}")

    notes: list[str] = []
    merged: dict[str, Any] = {}
    if job.reducer:
        table = reducer_table([row for emitted in buckets for row in emitted])
    else:
        partial = merge(partial, joined(buckets)).compacted() if reused else joined(buckets)
        if cache and len(manifest.files) > 1 and (fresh or entries > 1):
            with cache.writing(manifest.files, whole_run=True) as writer:
                writer.add(partial)
                writer.finish(ledger)
        partial, notes, merged = settle_spellings(job, partial)
        table = measure_table(job, partial)
    if cache:
        cache.trim()
    table = finished(job, table)
    summary = summarize(request, manifest, ledger, table, reused, notes)
    summary |= {"merged": merged, "started": started.isoformat(timespec="seconds")}
    summary["timings"] = {"ingest": round(manifest.seconds, 3), "reduce": round(time.perf_counter() - began, 3)}
    return Result(table, summary, ledger.reject_table())


def _reduce_on_cluster(
    plan: Plan,
    files: list[SourceFile],
    manifest: Manifest,
    ledger: Ledger,
    cache: Cache | None,
    progress: Callable[[int, int], None],
) -> list[Any]:
    """Each bucket's partial, or what the job's reducer made of it. Fills `ledger` and the cache on the way."""
    job, total = plan.job, sum(file.size for file in files)
    with cluster.connect(plan.options.scheduler, job.mapper is not None) as client, cluster.trouble(client):
        threads = cluster.worker_threads(client)
        cluster.check_versions(client)
        blocks = plan_blocks(files, manifest.files, plan.options, sum(threads), job.mapper is not None)
        reduction = Reduction(client, plan, threads, lambda done: progress(done, total))
        with contextlib.closing(reduction), contextlib.closing(reduction.outcomes(blocks)) as outcomes:
            _account(outcomes, plan, ledger, cache, blocks[-1])
            buckets = reduction.totals()
    for bucket in buckets:
        if isinstance(bucket, TallyflowError):
            raise bucket
    return buckets


def _account(
    outcomes: Iterator[tuple[Block, Reduced]], plan: Plan, ledger: Ledger, cache: Cache | None, last: Block
) -> None:
    """Enter each block's ledger with its true line numbers, and stop at a failure or too many rejects."""
    options, counted = plan.options, 0
    with contextlib.ExitStack() as open_entry:
        for block, outcome in outcomes:
            if block.start == 0:
                lines, own = 0, Ledger()
                writer = open_entry.enter_context(cache.writing(block.files)) if cache else None
            if isinstance(failure := outcome.failure, InputError) and failure.line is not None:
                failure = InputError(failure.reason, failure.file, failure.line + lines)
            if failure is not None:
                raise failure
            ledger.add(outcome.ledger, options, lines)
            if ledger.rejected > options.allowed_rejects():
                counted += block.size
                if not outcome.complete or counted > COUNTING_BYTES or block is last:
                    raise ledger.too_many_rejects(options, complete=outcome.complete and block is last)
            elif writer is not None:
                own.add(outcome.ledger, options, lines)
                writer.add(outcome.partial)
                if block.ends_its_files:
                    writer.finish(own)
            if block.ends_its_files:
                open_entry.close()
            lines += outcome.span.lines
