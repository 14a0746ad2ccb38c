"""Keeps the paths that come from Airflow's UI and API inside the workspace's data and output roots."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

from pipelines.errors import UsageError, excerpt
from pipelines.model.options import lookup_parts
from pipelines.sources.manifest import Manifest
from pipelines.sources.storage import is_url, local_path, redacted
from pipelines.workspace.days import on_day
from pipelines.workspace.settings import SETTINGS_FILE, JobSettings, Workspace


def input_location(text: str, workspace: Workspace, settings: JobSettings) -> str:
    location = workspace.resolve(text)
    if not _is_inside(location, _real(_readable(workspace, settings))):
        raise _refusal(text, "data_roots and output_roots")
    return location


def output_location(text: str, workspace: Workspace, settings: JobSettings) -> str:
    location, roots = workspace.resolve(text), _real([*workspace.output_roots, settings.output_root])
    if not _is_inside(location, roots):
        raise _refusal(text, "output_roots")
    if _real([location])[0] in roots:
        raise UsageError(f"{excerpt(redacted(text))} is an output root; name a folder inside it")
    return location


def check_published(output: object, workspace: Workspace, settings: JobSettings) -> None:
    """An XCom can be edited, so the folder that it names is checked like any other path from the UI."""
    roots = _real(map(redacted, [*workspace.output_roots, settings.output_root]))
    if not isinstance(output, str) or not _is_inside(output, roots):
        raise _refusal(str(output), "output_roots")


def check_files(manifest: Manifest, workspace: Workspace, settings: JobSettings, day: str | None = None) -> None:
    """A folder or a glob inside the roots can still lead out through a link. A manifest has the real paths."""
    roots = tuple(f"{root}/" for root in _real(on_day(root, day) for root in _readable(workspace, settings)))
    if any(not file.store and not f"{file.path}/".startswith(roots) for file in manifest.files):
        raise UsageError(f"the input holds a link that leads outside the data_roots of {SETTINGS_FILE}")


def _readable(workspace: Workspace, settings: JobSettings) -> list[str]:
    lookups = [lookup_parts(text)[0] for text in settings.options.lookup]
    return [*workspace.data_roots, *workspace.output_roots, *settings.inputs, *lookups, settings.output_root]


def _real(locations: Iterable[str]) -> list[str]:
    return [(place if is_url(place) else os.path.realpath(local_path(place))).rstrip("/") for place in locations]


def _is_inside(location: str, real_roots: list[str]) -> bool:
    # Where `..` leads after a glob or in a URL is not ours to say, and `::` chains a second file system.
    climbs = ".." in re.split(r"[/\\]", unquote(location))
    if climbs or "\0" in location or (is_url(location) and "::" in location):
        return False
    return f"{_real([location])[0]}/".startswith(tuple(f"{root}/" for root in real_roots))


def _refusal(text: str, roots: str) -> UsageError:
    return UsageError(f"{excerpt(redacted(text))} must lie inside the {roots} of {SETTINGS_FILE}, with no '..'")
