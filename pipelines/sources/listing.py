"""Inputs -> manifest: walks each input's tree for the files that a run reads."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from pipelines.errors import InputError, UsageError
from pipelines.sources import outputs
from pipelines.sources.copies import copies_among
from pipelines.sources.manifest import Manifest, SourceFile
from pipelines.sources.selection import EVERYTHING, WILDCARD, Selection, is_leftover
from pipelines.sources.storage import EXTRAS, RESULT, WEB, Storage, is_url, redacted, scheme_of
from pipelines.sources.table_formats import refuse_table, refuse_table_above
from pipelines.sources.trees import Entry, Tree, shown, tree_of

_SHOWN_NAMES = 10


def list_inputs(inputs: Iterable[str], storage: Storage) -> Manifest:
    """The manifest of a run, which needs at least one file."""
    inputs = list(inputs)
    manifest = find_files(inputs, storage)
    if not manifest.files:
        places = ", ".join(map(redacted, inputs)) or "an empty list of inputs"
        raise InputError(" ".join([f"no files to read in {places}.", *manifest.notes]))
    return manifest


def find_files(inputs: Iterable[str], storage: Storage) -> Manifest:
    """The files under each file, folder, glob or URL, once each, in order of name."""
    began, inputs = time.perf_counter(), list(inputs)
    found: dict[tuple[object, str], SourceFile] = {}
    leftovers: list[str] = []
    checked: set[tuple[object, str]] = set()
    for location in inputs:
        if not location:  # an unset shell variable must not mean the current directory
            raise UsageError("an input is empty; name a file, folder, glob or URL")
        with storage.failures("list", location):
            walk = _Walk(tree_of(location, storage), location)
            files = list(walk.files())
            if scheme_of(location) not in WEB:
                refuse_table_above(walk.tree, walk.start.entry, files, checked)
        leftovers += walk.leftovers
        for file in files:
            found.setdefault((walk.tree.identity, file.path), file)
    files = sorted(_named_apart(found.values()))
    if not any(EXTRAS in location for location in inputs):  # `*/_report/result.parquet` asks for every run
        outputs.refuse_several_runs(files)
    copies = copies_among(files, storage)
    notes = [
        *_note("Skipped as temporary or system files", list(dict.fromkeys(leftovers))),
        *_note("Skipped as copies", [f"{copy.name} (the same as {kept.name})" for copy, kept in copies.items()]),
    ]
    return Manifest([file for file in files if file not in copies], notes, time.perf_counter() - began)


def would_read(location: str, file: str, storage: Storage) -> bool:
    """Whether the input `location` would take in `file`, which need not exist yet."""
    if scheme_of(location).removesuffix("a") != scheme_of(file).removesuffix("a"):  # s3a is s3
        return False
    tree, path = tree_of(location, storage), tree_of(file, storage).root
    start, pattern = (tree.root, "") if tree.existing(tree.root) else tree.split_glob()
    starts, paths = ({place} if is_url(file) else {place, os.path.realpath(place)} for place in (start, path))
    below = (PurePath(p).relative_to(s).parts for s in starts for p in paths if PurePath(p).is_relative_to(s))
    return any(_is_taken(names, Selection.of(pattern)) for names in below)


def _is_taken(names: tuple[str, ...], selection: Selection) -> bool:
    for name in names:
        if is_leftover(name) and not selection.spells_out(name):
            return False
        selection = selection.below(name)
    return selection.is_matched


def _note(what: str, names: list[str]) -> list[str]:
    more = f" and {len(names) - _SHOWN_NAMES:,} more" if len(names) > _SHOWN_NAMES else ""
    return [f"{what}: {', '.join(names[:_SHOWN_NAMES])}{more}"] if names else []


def _named_apart(files: Iterable[SourceFile]) -> Iterator[SourceFile]:
    """The account goes by name, and two URLs may differ only in the query, which is never shown."""
    times: Counter[str] = Counter()
    for file in files:
        times[file.name] += 1
        yield file if times[file.name] == 1 else file._replace(name=f"({times[file.name]}) {file.name}")


class _Place(NamedTuple):
    entry: Entry
    below: str
    selection: Selection


class _Walk:
    """Goes a level at a time, so that a store can list a level's folders at once."""

    def __init__(self, tree: Tree, location: str) -> None:
        self.tree = tree
        self.leftovers: list[str] = []
        self._absent = InputError(f"no such file or folder: {redacted(location)}")
        entry, selection = tree.existing(tree.root), EVERYTHING
        if entry is None and WILDCARD.search(location):
            folder, pattern = tree.split_glob()
            entry, selection = tree.folder(folder), Selection.of(pattern)
        if entry is None:
            raise self._absent
        self.start = _Place(entry, "" if entry.is_folder else entry.label, selection)

    def files(self) -> Iterator[SourceFile]:
        level, seen, any_match = [self.start], set(), False
        while level:
            folders = []
            for place in level:
                entry, below, selection = place
                any_match = any_match or selection.is_matched
                if not entry.is_folder:
                    yield self.tree.file(entry, shown(below))
                elif (entry.path, selection) not in seen:  # links can make a loop
                    seen.add((entry.path, selection))
                    folders.append(place)
            level = [place for places in self.tree.each(self._inside, folders) for place in places]
        if not any_match and not self.leftovers:
            raise self._absent

    def _inside(self, folder: _Place) -> list[_Place]:
        entry, below, selection = folder
        children = sorted(self.tree.children(entry, selection.is_deep), key=lambda child: child.label)
        refuse_table(self.tree, children)
        if selection is EVERYTHING:
            children = outputs.without_older_runs(self.tree, children)
        prefix, places = f"{below}/" if below else "", []
        for child in children:
            inner = selection.below(child.label)
            if not (inner if child.is_folder else inner.is_matched):
                continue
            if is_leftover(child.label) and not selection.spells_out(child.label):
                self.leftovers.append(child.name)
            else:
                places.append(_Place(child, prefix + child.label, inner))
        if selection.is_matched or any(outputs.is_part(place.entry) for place in places):
            result = outputs.result_in(self.tree, entry, children)
            if result and selection.is_matched:
                places = [place for place in places if not outputs.is_part(place.entry)]
                places.append(_Place(result, prefix + RESULT, EVERYTHING))
        return places
