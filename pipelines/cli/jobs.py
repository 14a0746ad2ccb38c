"""List the built-in jobs and the workspace's own."""

from __future__ import annotations

import argparse

from pipelines.errors import UsageError, printable
from pipelines.model.job import Job
from pipelines.workspace.catalog import all_jobs, stray_settings
from pipelines.workspace.settings import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def execute(arguments: argparse.Namespace) -> None:
    workspace = Workspace.find()
    jobs = dict(sorted(all_jobs(workspace).items()))
    width = max(map(len, jobs))
    for name, job in jobs.items():
        print(printable(f"{name:{width}}  {job.description if isinstance(job, Job) else '(does not load)'}".rstrip()))
    if mistakes := [str(job) for job in jobs.values() if not isinstance(job, Job)] + stray_settings(workspace):
        raise UsageError("\n".join(mistakes))
