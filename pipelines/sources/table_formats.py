"""Refuses the folders of Delta, Iceberg and Hudi tables. Only a table's log says which of its files still count."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

from pipelines.errors import InputError
from pipelines.sources.manifest import SourceFile
from pipelines.sources.trees import Entry, Tree

# The folder that marks a table, with its format and a name that the folder must hold.
_MARKS = {
    "_delta_log": ("a Delta", re.compile(".*")),
    ".hoodie": ("a Hudi", re.compile(".*")),
    "metadata": ("an Iceberg", re.compile(r"(v\d+|\d+-[-0-9a-f]+)(\.gz)?\.metadata\.json(\.gz)?")),
}
_DATA_ENDINGS = (".parquet", ".orc", ".avro")


def refuse_table(tree: Tree, children: Iterable[Entry]) -> None:
    for child in children:
        if child.is_folder and child.label in _MARKS:
            _refuse_marked(child, tree.children(child))


def refuse_table_above(tree: Tree, start: Entry, files: list[SourceFile], checked: set[tuple[object, str]]) -> None:
    """An input may be one partition of a table, or a few of its files."""
    if not any(file.name.endswith(_DATA_ENDINGS) for file in files):
        return
    path, marks = start.path, []
    while (path := posixpath.dirname(path.rstrip("/"))) and (tree.identity, path) not in checked:
        checked.add((tree.identity, path))
        marks += [tree.folder(posixpath.join(path, label)) for label in _MARKS]

    def inside(mark: Entry) -> list[Entry]:
        try:
            return tree.children(mark)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []

    for mark, children in zip(marks, tree.each(inside, marks), strict=True):
        _refuse_marked(mark, children)


def _refuse_marked(mark: Entry, children: list[Entry]) -> None:
    kind, sign = _MARKS[mark.label]
    if any(sign.fullmatch(child.label) for child in children):
        reason = f"it is {kind} table, whose folder also holds deleted and replaced rows"
        raise InputError(f"{reason}. Export the table as plain Parquet", posixpath.dirname(mark.name) or ".")
