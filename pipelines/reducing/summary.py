"""The account of a run, as `summary.json` holds it."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from typing import Any

import polars as pl

from pipelines.errors import printable
from pipelines.job import Job
from pipelines.options import Options
from pipelines.reading.ledger import Ledger
from pipelines.reading.manifest import Manifest, SourceFile
from pipelines.request import Request
from pipelines.result import FORMAT_VERSION
from pipelines.storage import redacted

_MOST_FILE_NOTES = 50


def summarize(
    request: Request,
    manifest: Manifest,
    ledger: Ledger,
    table: pl.DataFrame,
    reused: set[SourceFile],
    key_notes: list[str],
) -> dict[str, Any]:
    job, read = request.job, ledger.records
    entries = [ledger.files[file.name] for file in manifest.files]
    files = [
        {
            "path": file.name,
            "bytes": file.size,
            "layout": entry.layout,
            "records": entry.records,
            "rejected": entry.rejected,
            "reused": file in reused,
            "notes": entry.all_notes(),
        }
        for file, entry in zip(manifest.files, entries, strict=True)
    ]
    missing = {name: count for name, count in sorted(ledger.missing.items()) if count}
    notes = [*manifest.notes, *_file_notes(files), *key_notes]
    notes += [f"{name}: {count:,} missing, and left out of its measures" for name, count in missing.items()]
    options = dataclasses.asdict(dataclasses.replace(request.options, scheduler=None))
    return {
        "format_version": FORMAT_VERSION,
        "job": job.name,
        "description": job.description,
        "inputs": [redacted(location) for location in request.inputs],
        "options": {name: value for name, value in options.items() if value != getattr(Options(), name)},
        "rows": len(table),
        "keys": _keys(job, table),
        "part": list(job.part or table.columns),
        "records": {
            "read": read,
            "used": read - ledger.filtered - ledger.rejected,
            "filtered": ledger.filtered,
            "rejected": ledger.rejected,
        },
        "missing": missing,
        "notes": [printable(note) for note in notes],
        "reused": {"files": len(reused), "bytes": sum(file.size for file in reused)},
        "files": files,
    }


def _keys(job: Job, table: pl.DataFrame) -> list[str]:
    """The key columns: the job's or, where `finish` has replaced those, the first if it is text."""
    kept = [name for name in table.columns if name in job.keys]
    return kept or [name for name in table.columns[:1] if table.schema[name] == pl.String]


def _file_notes(files: list[dict[str, Any]]) -> list[str]:
    """Each note once, with the files that it is about."""
    about: dict[str, list[str]] = defaultdict(list)
    for file in files:
        for note in file["notes"]:
            about[note].append(file["path"])
    notes = [
        f"{', '.join(paths[:3])}{f' and {len(paths) - 3:,} more' if len(paths) > 3 else ''}: {note}"
        for note, paths in about.items()
    ]
    if len(notes) > _MOST_FILE_NOTES:
        notes[_MOST_FILE_NOTES:] = [
            f"{len(notes) - _MOST_FILE_NOTES:,} more notes stand by their files in summary.json"
        ]
    return notes
