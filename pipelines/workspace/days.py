"""Daily jobs: an input with a day in it, and an output folder for each day."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from pipelines.errors import UsageError, excerpt
from pipelines.sources.storage import SUCCESS, Storage

ONE_DAY = timedelta(days=1)

_PLACEHOLDER = re.compile(r"\{\{(.*?)\}\}")
_FORMATS = {"ds": "%Y-%m-%d", "ds_nodash": "%Y%m%d", "year": "%Y", "month": "%m", "day": "%d"}
_FOLDER = re.compile(r"day=(\d{4}-\d\d-\d\d)")


def is_daily(locations: Iterable[str]) -> bool:
    """Refuses a placeholder that would otherwise be taken for a folder's name."""
    names = {name.strip() for location in locations for name in _PLACEHOLDER.findall(location)}
    if unknown := sorted(names - set(_FORMATS)):
        known = ", ".join(f"{{{{ {name} }}}}" for name in _FORMATS)
        raise UsageError(f"an input cannot hold {excerpt('{{ ' + unknown[0] + ' }}')}; there are {known}")
    if names and not (names & {"ds", "ds_nodash"} or names >= {"year", "month", "day"}):
        raise UsageError("an input must name a whole day: {{ ds }}, or {{ year }}, {{ month }} and {{ day }}")
    return bool(names)


def on_day(location: str, day: str | None) -> str:
    def part(placeholder: re.Match[str]) -> str:
        form = _FORMATS.get(placeholder[1].strip())
        return date.fromisoformat(day).strftime(form) if day and form else placeholder[0]

    return _PLACEHOLDER.sub(part, location)


def day_at(zone: str, time: datetime | None = None) -> date:
    """The day in `zone` at `time`, or now."""
    return (time or datetime.now(UTC)).astimezone(ZoneInfo(zone)).date()


def day_folder(output_root: str, day: str) -> str:
    return f"{output_root.rstrip('/')}/day={day}"


def day_names(output_root: str, storage: Storage) -> list[str]:
    """The days that have a folder, oldest first. It takes one listing, so a folder may prove incomplete."""
    with storage.failures("list", output_root):
        system, root = storage.locate(output_root)
        try:
            names = [posixpath.basename(path.rstrip("/")) for path in system.ls(root, detail=False)]
        except FileNotFoundError:
            return []
    return sorted(match[1] for match in map(_FOLDER.fullmatch, names) if match)


def is_complete(output: str, storage: Storage) -> bool:
    with storage.failures("read", output):
        system, path = storage.locate(output)
        return system.exists(f"{path}/{SUCCESS}")
