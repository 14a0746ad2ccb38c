"""The account of a run, as `summary.json` holds it."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import polars as pl

from pipelines.errors import printable
from pipelines.formats.account import Account
from pipelines.model.job import Job
from pipelines.model.options import Scope
from pipelines.model.summary import FORMAT_VERSION
from pipelines.sources.manifest import Manifest, SourceFile
from pipelines.sources.storage import redacted
from pipelines.workspace.request import Request

_MOST_FILE_NOTES = 50


def summarize(
    request: Request,
    manifest: Manifest,
    account: Account,
    table: pl.DataFrame,
    reused: set[SourceFile],
    key_notes: list[str],
) -> dict[str, Any]:
    job, read = request.job, account.records
    entries = [account.files[file.name] for file in manifest.files]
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
    missing = {name: count for name, count in sorted(account.missing.items()) if count}
    notes = [*manifest.notes, *_file_notes(files), *key_notes]
    notes += [f"{name}: {count:,} missing, and left out of its measures" for name, count in missing.items()]
    return {
        "format_version": FORMAT_VERSION,
        "job": job.name,
        "description": job.description,
        "inputs": [redacted(location) for location in request.inputs],
        "options": request.options.changed(Scope.RECORDS, Scope.RESULT),
        "rows": len(table),
        "keys": _keys(job, table),
        "part": list(job.part or table.columns),
        "records": {
            "read": read,
            "used": read - account.filtered - account.rejected,
            "filtered": account.filtered,
            "rejected": account.rejected,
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
