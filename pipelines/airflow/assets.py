"""A job's two Assets. They go by name, so they stay the same when the job's folders move."""

from __future__ import annotations

from collections.abc import Sequence

from airflow.sdk import Asset, AssetWatcher

# The key in the input Asset's state store under which `publish` notes what it last published, and from what.
PUBLISHED = "published"


def input_asset(job: str, watchers: Sequence[AssetWatcher] = ()) -> Asset:
    """Has an event when the job's files have changed and settled."""
    return Asset(f"tallyflow.{job}.input", watchers=list(watchers))


def output_asset(job: str) -> Asset:
    """Has an event when the job publishes. Its `extra` holds the folder as "output"."""
    return Asset(f"tallyflow.{job}")
