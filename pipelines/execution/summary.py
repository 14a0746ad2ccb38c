"""The account of a run, as `summary.json` holds it."""

from __future__ import annotations

from collections import defaultdict

import polars as pl

from pipelines.aggregate.table import Table
from pipelines.errors import printable
from pipelines.formats.account import Account
from pipelines.model.job import Job
from pipelines.model.options import Scope
from pipelines.model.summary import FileSummary, RecordCounts, Reuse, Summary
from pipelines.sources.manifest import Manifest, SourceFile
from pipelines.sources.storage import redacted
from pipelines.workspace.request import Request

_MOST_FILE_NOTES = 50


def summarize(
    request: Request, manifest: Manifest, account: Account, table: Table, reused: set[SourceFile], notes: list[str]
) -> Summary:
    """All but the times of the run. `notes` are those on its keys and its cache."""
    job, read = request.job, account.records
    entries = ((file, account.files[file.name]) for file in manifest.files)
    files = [
        FileSummary(
            file.name, file.size, entry.layout, entry.records, entry.rejected, file in reused, entry.all_notes()
        )
        for file, entry in entries
    ]
    missing = {name: count for name, count in sorted(account.missing.items()) if count}
    notes = [*manifest.notes, *_file_notes(files), *account.notes, *notes]
    notes += [f"{name}: {count:,} missing, and left out of its measures" for name, count in missing.items()]
    return Summary(
        job=job.name,
        description=job.description,
        inputs=[redacted(location) for location in request.inputs],
        options=request.options.changed(Scope.RECORDS, Scope.RESULT),
        rows=table.height,
        keys=_keys(job, table.schema),
        part=list(job.part or table.schema),
        records=RecordCounts(read, read - account.filtered - account.rejected, account.filtered, account.rejected),
        missing=missing,
        notes=[printable(note) for note in notes],
        reused=Reuse(len(reused), sum(file.size for file in reused)),
        files=files,
        started="",
    )


def _keys(job: Job, schema: pl.Schema) -> list[str]:
    """The key columns: the job's or, where `finish` has replaced those, the first if it is text."""
    kept = [name for name in schema if name in job.keys]
    return kept or [name for name in schema.names()[:1] if schema[name] == pl.String]


def _file_notes(files: list[FileSummary]) -> list[str]:
    """Each note once, with the files that it is about."""
    about: dict[str, list[str]] = defaultdict(list)
    for file in files:
        for note in file.notes:
            about[note].append(file.path)
    notes = [
        f"{', '.join(paths[:3])}{f' and {len(paths) - 3:,} more' if len(paths) > 3 else ''}: {note}"
        for note, paths in about.items()
    ]
    if len(notes) > _MOST_FILE_NOTES:
        notes[_MOST_FILE_NOTES:] = [
            f"{len(notes) - _MOST_FILE_NOTES:,} more notes stand by their files in summary.json"
        ]
    return notes
