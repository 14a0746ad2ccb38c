"""Which names an input takes in: those that its glob matches, and neither hidden ones nor leftovers."""

from __future__ import annotations

import fnmatch
import re
from dataclasses import dataclass

WILDCARD = re.compile(r"[*?[]")
_LEFTOVER = re.compile(
    r"~\$.*|#.*#|.*(~|_\$folder\$|\.(tmp|part|partial|filepart|crdownload|bak|orig|swp|_copying_))"
    r"|thumbs\.db|desktop\.ini",
    re.IGNORECASE | re.DOTALL,
)


def is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def is_leftover(name: str) -> bool:
    return bool(_LEFTOVER.fullmatch(name))


@dataclass(frozen=True)
class Selection:
    """What is left of a glob at some place in a tree. `**` may have used up any number of folders, so it is a set."""

    rests: frozenset[tuple[str, ...]]

    @classmethod
    def of(cls, pattern: str) -> Selection:
        return cls._closed({tuple(pattern.split("/")) if pattern else ()})

    @classmethod
    def _closed(cls, rests: set[tuple[str, ...]]) -> Selection:
        while more := {rest[1:] for rest in rests if rest[:1] == ("**",)} - rests:
            rests |= more
        return cls(frozenset(rests))

    def __bool__(self) -> bool:
        return bool(self.rests)

    @property
    def is_matched(self) -> bool:
        """Whether this file, or all of this folder, is taken."""
        return () in self.rests

    @property
    def is_deep(self) -> bool:
        return self.is_matched or any(rest[0] == "**" for rest in self.rests)

    def spells_out(self, name: str) -> bool:
        """`*/_report/result.csv` means what it says."""
        return any(rest[:1] == (name,) for rest in self.rests)

    def below(self, name: str) -> Selection:
        """The selection at a child, which is empty if the child is not taken."""
        if self is EVERYTHING and not is_hidden(name):
            return self
        rests = {rest[1:] for rest in self.rests if rest[:1] == (name,)}
        if not is_hidden(name):
            rests |= {rest for rest in self.rests if rest[:1] in ((), ("**",))}
            rests |= {rest[1:] for rest in self.rests if rest and fnmatch.fnmatchcase(name, rest[0])}
        return EVERYTHING if rests == {()} else self._closed(rests)


EVERYTHING = Selection.of("")
