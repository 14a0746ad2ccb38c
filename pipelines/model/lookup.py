"""A small table whose columns are added to each record by key."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from pipelines.errors import UsageError
from pipelines.model.columns import Column


@dataclass(frozen=True, eq=False)
class Lookup:
    """`on` names the job's columns that the table has too. `columns` are those that it adds."""

    path: str | os.PathLike[str]
    _: KW_ONLY
    on: str | Sequence[str]
    columns: Mapping[str, Column]

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise UsageError(f"a Lookup's first argument is the path of a file, not {self.path!r}")
        object.__setattr__(self, "path", os.fspath(self.path))
        if not isinstance(self.on, str | list | tuple) or not self.on:
            raise UsageError(f"a Lookup's `on` is a column's name or a list of them, not {self.on!r}")
        if not isinstance(self.columns, Mapping) or not all(isinstance(c, Column) for c in self.columns.values()):
            raise UsageError("a Lookup's columns are a dict, such as {'region': Text()}")

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.on,) if isinstance(self.on, str) else tuple(self.on)
