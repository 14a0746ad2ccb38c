"""Phrases that the terminal and the report share."""

from __future__ import annotations

from pipelines.errors import counted
from pipelines.model.summary import Summary


def key_text(cells: list[str]) -> str:
    return " · ".join(cell or "(empty)" for cell in cells)


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.95:
            return f"{size:.{0 if unit == 'B' else 1}f} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def files_text(summary: Summary) -> str:
    return f"{counted(len(summary.files), 'file')} ({size_text(sum(file.bytes for file in summary.files))})"


def balance_text(summary: Summary) -> str:
    counts = summary.records
    return f"{counts.read:,} read = {counts.used:,} used + {counts.filtered:,} filtered + {counts.rejected:,} rejected"


def reuse_text(summary: Summary) -> str:
    """Empty when every file was read afresh."""
    if not summary.reused.files:
        return ""
    return f"Reused from the cache: {summary.reused.files:,} of {counted(len(summary.files), 'file')}, unchanged"
