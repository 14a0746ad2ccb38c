"""Manifest -> result: collects the files' partials on a cluster, folds them by key, and finishes the table."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from distributed import Client

from pipelines.aggregate.buckets import Buckets
from pipelines.aggregate.similar_keys import settle_spellings
from pipelines.aggregate.spool import Spool
from pipelines.aggregate.table import check_order, result_table
from pipelines.errors import InputError
from pipelines.execution import cluster, waiting
from pipelines.execution.cache import Cache, Entry, fingerprint
from pipelines.execution.collecting import Collector, uncovered
from pipelines.execution.folding import Folding
from pipelines.execution.planning import Capacity, needs_processes
from pipelines.execution.summary import summarize
from pipelines.execution.tasks import Tasks
from pipelines.formats.account import Account
from pipelines.formats.lookups import make_plan
from pipelines.model.options import Options
from pipelines.model.result import Result
from pipelines.sources.manifest import Manifest
from pipelines.sources.storage import redacted
from pipelines.workspace.request import Request


def reduce_manifest(request: Request, manifest: Manifest, progress: Callable[[int, int], None]) -> Result:
    began, started = time.perf_counter(), datetime.now(UTC)
    job, options = request.job, request.options
    check_order(job, options)
    for_workers = replace(options, load=None, scheduler=None)  # no password travels
    plan = make_plan(job, for_workers, request.storage, manifest.files)
    plan_fingerprint = fingerprint(plan) if options.cache else None
    cache = Cache(request.cache, plan, plan_fingerprint) if plan_fingerprint else None
    plan = replace(plan, options=replace(plan.options, cache=cache is not None))
    scratch = cluster.scratch_folder()

    with contextlib.ExitStack() as stack:
        if cache:
            stack.callback(cache.close)
        entries = list(cache.reusable(manifest.files)) if cache else []
        in_processes = needs_processes(job, uncovered(manifest.files, entries))
        client = stack.enter_context(cluster.connect(options.scheduler, options.memory, in_processes))
        stack.enter_context(waiting.trouble(client))
        capacity = _capacity(client, options)
        tasks = stack.enter_context(contextlib.closing(Tasks(client, job.name)))
        collector = Collector(tasks, plan, capacity, cache)
        collector.collect(manifest.files, entries, progress)
        account = collector.account
        _check(account, manifest, options)

        is_worth_keeping = collector.is_worth_keeping(manifest.files)
        folding = Folding(tasks, job, capacity)
        has_stand_ins = folding.lighten(collector.held)
        buckets = folding.fold(collector.held)
        if cache and is_worth_keeping and not has_stand_ins:
            _keep_whole_run(cache, manifest, account, buckets)
        spool = Spool(min(capacity.result_bytes, cluster.default_memory() // 5), scratch)
        buckets, notes, merged = settle_spellings(job, buckets, spool.fresh())
        table = result_table(job, options, buckets, spool)

    if collector.cache_failed:
        notes.append(f"the workers cannot write to the cache at {redacted(request.cache)}, so the run was not cached")
    timings = {"ingest": round(manifest.seconds, 3), "reduce": round(time.perf_counter() - began, 3)}
    summary = summarize(request, manifest, account, table, collector.reused, notes)
    summary = replace(summary, merged=merged, started=started.isoformat(timespec="seconds"), timings=timings)
    return Result(table.rows, summary, account.reject_table())


def _capacity(client: Client, options: Options) -> Capacity:
    workers = waiting.workers_of(client).values()
    waiting.check_versions(client)
    threads = sum(worker["nthreads"] for worker in workers)
    limits = [worker["memory_limit"] // worker["nthreads"] for worker in workers if worker["memory_limit"]]
    if options.memory or not limits:
        limits.append((options.memory or cluster.default_memory()) // threads)
    return Capacity(threads, min(limits))


def _check(account: Account, manifest: Manifest, options: Options) -> None:
    if account.rejected > options.allowed_rejects(account.records):
        raise account.too_many_rejects(options, complete=True)
    account.verify(options)
    if not account.records and not account.has_spared_files:
        raise InputError(f"no records in {manifest.files[0].name if len(manifest.files) == 1 else 'any file'}")


def _keep_whole_run(cache: Cache, manifest: Manifest, account: Account, buckets: Buckets) -> None:
    """So that the next run merges one entry with what is new."""
    if name := cache.begin(manifest.files, whole_run=True):
        parts = [part or "" for part in buckets.each(functools.partial(cache.shelf.store, entry=name))]
        if all(parts):
            cache.commit(Entry(name, manifest.files, account, parts), whole_run=True)
