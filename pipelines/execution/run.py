"""Manifest -> result: reuses what the cache has, reduces the rest on the cluster, and keeps the account."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from pipelines.aggregate.partial import Partial, joined, merge
from pipelines.aggregate.reducer import reducer_table
from pipelines.aggregate.similar_keys import settle_spellings
from pipelines.aggregate.table import finished, measure_table
from pipelines.errors import InputError, TallyflowError
from pipelines.execution import cluster
from pipelines.execution.block_task import COUNTING_BYTES, Reduced
from pipelines.execution.cache import Cache, fingerprint
from pipelines.execution.graph import Reduction
from pipelines.execution.planning import plan_blocks
from pipelines.execution.summary import summarize
from pipelines.formats.account import Account
from pipelines.formats.context import Plan
from pipelines.formats.lookups import make_plan
from pipelines.model.result import Result
from pipelines.model.summary import Summary
from pipelines.sources.block import Block
from pipelines.sources.manifest import Manifest, SourceFile
from pipelines.workspace.request import Request


def reduce_manifest(request: Request, manifest: Manifest, progress: Callable[[int, int], None]) -> Result:
    began, started = time.perf_counter(), datetime.now(UTC)
    job, options = request.job, request.options
    plan = make_plan(job, options, request.storage)
    plan_fingerprint = fingerprint(plan) if options.cache else None
    cache = Cache(request.cache, plan, plan_fingerprint) if plan_fingerprint else None
    plan = dataclasses.replace(plan, options=dataclasses.replace(options, cache=cache is not None))

    account, partial, reused, entries = Account(), Partial(), set(), 0
    for entry in cache.reusable(manifest.files) if cache else ():
        account.add(entry.account, options)
        partial, entries = merge(partial, entry.partial), entries + 1
        reused.update(entry.files)

    buckets: list[Any] = []
    if fresh := [file for file in manifest.files if file not in reused]:
        buckets = _reduce_on_cluster(plan, fresh, manifest, account, cache, progress)
    if account.rejected > options.allowed_rejects(account.records):
        raise account.too_many_rejects(options, complete=True)
    if not account.records:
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
                writer.finish(account)
        partial, notes, merged = settle_spellings(job, partial)
        table = measure_table(job, partial)
    if cache:
        cache.trim()
    table = finished(job, table)
    summary = summarize(request, manifest, account, table, reused, notes)
    summary |= {"merged": merged, "started": started.isoformat(timespec="seconds")}
    summary["timings"] = {"ingest": round(manifest.seconds, 3), "reduce": round(time.perf_counter() - began, 3)}
    return Result(table.lazy(), Summary.from_json(summary), account.reject_table())


def _reduce_on_cluster(
    plan: Plan,
    files: list[SourceFile],
    manifest: Manifest,
    account: Account,
    cache: Cache | None,
    progress: Callable[[int, int], None],
) -> list[Any]:
    """Each bucket's partial, or what the job's reducer made of it. Fills `account` and the cache on the way."""
    job, total = plan.job, sum(file.size for file in files)
    with cluster.connect(plan.options.scheduler, job.mapper is not None) as client, cluster.trouble(client):
        threads = cluster.worker_threads(client)
        cluster.check_versions(client)
        blocks = plan_blocks(files, manifest.files, plan.options, sum(threads), job.mapper is not None)
        reduction = Reduction(client, plan, threads, lambda done: progress(done, total))
        with contextlib.closing(reduction), contextlib.closing(reduction.outcomes(blocks)) as outcomes:
            _account(outcomes, plan, account, cache, blocks[-1])
            buckets = reduction.totals()
    for bucket in buckets:
        if isinstance(bucket, TallyflowError):
            raise bucket
    return buckets


def _account(
    outcomes: Iterator[tuple[Block, Reduced]], plan: Plan, account: Account, cache: Cache | None, last: Block
) -> None:
    """Enter each block's account with its true line numbers, and stop at a failure or too many rejects."""
    options, counted = plan.options, 0
    with contextlib.ExitStack() as open_entry:
        for block, outcome in outcomes:
            if block.start == 0:
                lines, own = 0, Account()
                writer = open_entry.enter_context(cache.writing(block.files)) if cache else None
            if isinstance(failure := outcome.failure, InputError) and failure.line is not None:
                failure = InputError(failure.reason, failure.file, failure.line + lines)
            if failure is not None:
                raise failure
            account.add(outcome.account, options, lines)
            if account.rejected > options.allowed_rejects():
                counted += block.size
                if not outcome.complete or counted > COUNTING_BYTES or block is last:
                    raise account.too_many_rejects(options, complete=outcome.complete and block is last)
            elif writer is not None:
                own.add(outcome.account, options, lines)
                writer.add(outcome.partial)
                if block.ends_its_files:
                    writer.finish(own)
            if block.ends_its_files:
                open_entry.close()
            lines += outcome.span.lines
