"""A job's Assets. They go by name, so they stay the same when the job's folders move."""

from __future__ import annotations

from airflow.sdk import Asset, AssetAlias, AssetWatcher
from airflow.triggers.base import BaseEventTrigger


def input_asset(job: str, trigger: BaseEventTrigger | None = None) -> Asset:
    """Has an event when there is something new for the job to do."""
    watchers = [AssetWatcher(name=f"{job} files", trigger=trigger)] if trigger else []
    return Asset(f"tallyflow.{job}.input", watchers=watchers)


def output_asset(job: str) -> Asset:
    """Has an event when the job publishes. Its `extra` holds the folder as "output", and any day as "day"."""
    return Asset(f"tallyflow.{job}")


def outlet(job: str) -> AssetAlias:
    """An Asset as a task's outlet has an event on every success. Through an alias, a trial can have none."""
    return AssetAlias(f"tallyflow.{job}.published")
