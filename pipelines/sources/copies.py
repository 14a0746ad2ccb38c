"""Finds files that were downloaded twice, copied in place, or unpacked beside their archives."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from pipelines.errors import InputError
from pipelines.sources.manifest import SourceFile
from pipelines.sources.storage import Storage
from pipelines.sources.streams import open_content

# As browsers, Windows, macOS and GNOME mark a copy.
_MARK = re.compile(r"^copy of |(?: ?\(\d{1,3}\)| - copy| copy(?: \d+)?| \((?:\w+ )?copy(?: \d+)?\))+(?=\.|$)", re.I)
# A watched folder is listed every few seconds, and must not be read as often.
_digests: dict[tuple[object, ...], bytes] = {}
_MOST_DIGESTS = 100_000


def copies_among(files: list[SourceFile], storage: Storage) -> dict[SourceFile, SourceFile]:
    """Each file that has the content of another with a name like its own, and that other."""
    namesakes = _alike([[file for file in files if file.size]], _original_name)
    packed = [group for group in namesakes if any(file.compression for file in group)]
    plain = [group for group in namesakes if not any(file.compression for file in group)]
    groups = packed + _alike(plain, lambda file: file.size)
    groups = _alike(groups, lambda file: _digest(file, storage, whole=False))
    groups = _alike(groups, lambda file: _digest(file, storage, whole=True))
    ranked = (sorted(group, key=lambda file: (bool(file.compression), len(file.name), file.name)) for group in groups)
    return {copy: original for original, *copies in ranked for copy in copies}


def _alike(groups: Iterable[list[SourceFile]], key: Callable[[SourceFile], Hashable]) -> list[list[SourceFile]]:
    found = defaultdict(list)
    for number, group in enumerate(groups):
        for file in group:
            found[number, key(file)].append(file)
    return [group for group in found.values() if len(group) > 1]


def _original_name(file: SourceFile) -> tuple[str, str]:
    return file.name.rpartition("/")[0], _MARK.sub("", file.base_name)


def _digest(file: SourceFile, storage: Storage, whole: bool) -> Hashable:
    if digest := _digests.get((*file.identity, whole)):
        return digest
    try:
        with open_content(file, storage) as content:
            digest = (hashlib.file_digest(content, "sha256") if whole else hashlib.sha256(content.start)).digest()
    except InputError:  # it is damaged or still growing, which the run will say when it reads it
        return file
    if len(_digests) > _MOST_DIGESTS:
        _digests.clear()
    if file.sealed:
        _digests[*file.identity, whole] = digest
    return digest
