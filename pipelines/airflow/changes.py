"""What an unattended run depends on. A change to any of it calls for a run, and without one the run is skipped."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace

from pipelines.errors import InputError
from pipelines.installation import engine_version
from pipelines.model.lookup import Lookup
from pipelines.model.options import Options, lookup_parts
from pipelines.sources.listing import find_files
from pipelines.sources.manifest import Manifest
from pipelines.sources.storage import Storage
from pipelines.workspace.catalog import LoadedJob
from pipelines.workspace.settings import JobSettings


def recipe(loaded: LoadedJob, settings: JobSettings, options: Options) -> str:
    """A digest of all but the files."""
    shaping = replace(options, day=None, checks=True, cache=True)
    checks = settings.expect.min_records, settings.expect.max_change
    parts = engine_version(), loaded.digest, settings.inputs, settings.output_root, settings.connection, checks, shaping
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def lookup_paths(options: Options, declared: Iterable[Lookup] = ()) -> list[str]:
    return [*(os.fspath(lookup.path) for lookup in declared), *(lookup_parts(text)[0] for text in options.lookup)]


def with_lookups(manifest: Manifest, paths: Iterable[str], storage: Storage) -> Manifest:
    """An edit to a lookup table counts as an input's does. If one is missing, the run says so."""
    files = list(manifest.files)
    for path in paths:
        with contextlib.suppress(InputError):
            files += find_files([path], storage).files
    return Manifest(files)
