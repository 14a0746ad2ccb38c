"""Every failure that a user should read as a sentence, not as a traceback."""

from __future__ import annotations

import re


class TallyflowError(Exception):
    """The run failed. Its message names the cause and, where there is one, the remedy."""


class UsageError(TallyflowError):
    """A wrong option or job declaration."""


class InputError(TallyflowError):
    """Input that cannot be read, with its place where it has one."""

    def __init__(self, reason: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(reason, file, line)
        self.reason, self.file, self.line = reason, file, line

    @classmethod
    def unclosed_quote(cls, file: str, line: int) -> InputError:
        reason = "the quote that opens here is never closed at the end of a cell"
        return cls(f'{reason}. Close it, remove it, or double it inside a quoted cell ("")', file, line)

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{place}: {self.reason}" if place else self.reason


class TransientError(TallyflowError):
    """Trouble with the cluster or the storage: the one kind that is worth a retry."""


class TooManyDigitsError(TallyflowError):
    def __str__(self) -> str:
        return "a whole number, or a sum or product of whole numbers, needs more than 38 digits"


class TooWideError(TallyflowError):
    def __str__(self) -> str:
        return (
            "a key or a distinct count has numbers that need more than 38 digits together, and floats could not "
            "tell them apart. Read the column as text, or round it"
        )


_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` on one line, with nothing in it that a terminal would obey."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def excerpt(text: str, length: int = 80) -> str:
    """A user's text as a message quotes it."""
    return f"'{printable(text[:length])}{'…' if len(text) > length else ''}'"
