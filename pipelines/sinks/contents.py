"""The names in an output folder, and how a folder that Tallyflow may replace is told from any other."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta

from pipelines.errors import UsageError, excerpt
from pipelines.sources.storage import EXTRAS, RESULT, RUN_FOLDER, SUCCESS, SUMMARY, redacted

CSV = f"{EXTRAS}/result.csv"
PARQUET = RESULT
REJECTS = f"{EXTRAS}/rejects.csv"
REPORT = f"{EXTRAS}/report.html"
_EXTRA_FILES = (SUMMARY, CSV, PARQUET, REJECTS, REPORT)
_PART = re.compile(r"part-r-[0-9]{5}")

SIGNATURE_BYTES = 64
_SIGNATURE = re.compile(rb'\{\s*"format_version": \d+,\s*"job": ')
_RUN_TIME = "%Y-%m-%dT%H%M%S.%fZ"


def part_name(number: int) -> str:
    return f"part-r-{number:05}"


def is_ours(name: str) -> bool:
    return name in (*_EXTRA_FILES, SUCCESS) or bool(_PART.fullmatch(name))


def in_upload_order(names: Iterable[str]) -> list[str]:
    """Those that are ours. The summary marks a folder as ours, so it is first. _SUCCESS marks it as complete."""
    return sorted(filter(is_ours, names), key=lambda name: (name != SUMMARY, name == SUCCESS, name))


def foreign_name(names: Iterable[str], summary_start: Callable[[], bytes]) -> str | None:
    """One of a folder's files that Tallyflow did not write. Without our summary, none of them is ours."""
    ours = []
    for name in names:
        if not is_ours(name):
            return name
        ours.append(name)
    signed = SUMMARY in ours and _SIGNATURE.match(summary_start())
    return None if signed else max(ours, default=None)


def refusal(folder: str, reason: str) -> UsageError:
    return UsageError(f"cannot publish to {redacted(folder)}: {reason}")


def refuse_foreign(folder: str, name: str | None) -> None:
    if name is not None:
        reason = f"it holds {excerpt(name)}, which Tallyflow did not write. Move that, or pass another --output"
        raise refusal(folder, reason)


def run_names(names: Iterable[str]) -> list[str]:
    """Those that name a run's own folder, oldest first."""
    return sorted(filter(RUN_FOLDER.fullmatch, names))


def run_name(time: datetime) -> str:
    return time.strftime(_RUN_TIME)


def next_run_name(earlier: list[str]) -> str:
    """A name that sorts last, even if the clock has been set back."""
    now = run_name(datetime.now(UTC))
    if not earlier or now > earlier[-1]:
        return now
    return run_name(datetime.strptime(earlier[-1], _RUN_TIME) + timedelta(microseconds=1))
