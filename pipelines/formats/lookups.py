"""Reads a run's lookup tables, once, before any block."""

from __future__ import annotations

from pipelines.formats.context import Plan
from pipelines.model.job import Job
from pipelines.model.options import Options
from pipelines.sources.storage import Storage


def make_plan(job: Job, options: Options, storage: Storage) -> Plan:
    return Plan(job, options, storage)
