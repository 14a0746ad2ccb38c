"""All that a worker needs beside a block."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pipelines.formats.lookup_table import LookupTable
from pipelines.model.columns import Column
from pipelines.model.job import Job
from pipelines.model.options import Options
from pipelines.sources.storage import Storage


@dataclass(frozen=True)
class Plan:
    """`lookups.make_plan` makes one for a run."""

    job: Job
    options: Options
    storage: Storage
    lookups: tuple[LookupTable, ...] = ()
    shadowed: frozenset[str] = frozenset()  # the columns that files have themselves, beside folders of that name

    @property
    def totals(self) -> str:
        return self.options.totals or self.job.totals

    @cached_property
    def columns(self) -> dict[str, Column]:
        """Those that each batch has: the job's, and the keys of lookups."""
        return {name: column for table in self.lookups for name, column in table.own_keys.items()} | self.job.used

    @property
    def identity(self) -> object:
        """What partials depend on beside the job, the options and the files."""
        return [table.identity for table in self.lookups], sorted(self.shadowed)
