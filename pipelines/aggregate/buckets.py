"""A run's merged partials, as the steps after the merge see them, wherever they are held."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar

from pipelines.aggregate.partial import Partial

T = TypeVar("T")


class Buckets(Protocol):
    """Compacted partials that share no key, in the order of their keys."""

    @property
    def rows(self) -> int:
        """At least as many as they have keys."""

    def each(self, function: Callable[[Partial], T]) -> Iterator[T]:
        """map(function, partials)"""

    def only(self, bucket: int) -> Buckets: ...

    def changed(self, function: Callable[[Partial], Partial]) -> Buckets:
        """The buckets after a change to their keys."""


@dataclass(frozen=True)
class OneBucket:
    partial: Partial

    @property
    def rows(self) -> int:
        return self.partial.rows

    def each(self, function: Callable[[Partial], T]) -> Iterator[T]:
        yield function(self.partial)

    def only(self, bucket: int) -> OneBucket:
        return self

    def changed(self, function: Callable[[Partial], Partial]) -> OneBucket:
        return OneBucket(function(self.partial).compacted())
