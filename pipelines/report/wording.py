"""Phrases that the terminal and the report share."""

from __future__ import annotations

from typing import Any

from pipelines.errors import counted


def key_text(cells: list[str]) -> str:
    return " · ".join(cell or "(empty)" for cell in cells)


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.95:
            return f"{size:.{0 if unit == 'B' else 1}f} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def files_text(summary: dict[str, Any]) -> str:
    files = summary["files"]
    return f"{counted(len(files), 'file')} ({size_text(sum(file['bytes'] for file in files))})"


def balance_text(summary: dict[str, Any]) -> str:
    return "{read:,} read = {used:,} used + {filtered:,} filtered + {rejected:,} rejected".format(**summary["records"])


def reuse_text(summary: dict[str, Any]) -> str:
    """Empty when every file was read afresh."""
    reused = summary["reused"]
    if not reused["files"]:
        return ""
    return f"Reused from the cache: {reused['files']:,} of {counted(len(summary['files']), 'file')}, unchanged"
