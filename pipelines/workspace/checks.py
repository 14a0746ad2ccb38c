"""A job's `expect`: what a sound run looks like, and how old its latest result may be."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction

from pipelines.errors import TallyflowError, UsageError, counted
from pipelines.model.options import suggestion

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_FORMS = {
    "min_records": (r"[0-9]+", "a whole number"),
    "max_change": (r"[0-9]+(\.[0-9]+)?%", 'a share such as "50%"'),
    "fresh_within": (r"[1-9][0-9]{0,5}[smhd]", 'a time such as "90m", "26h" or "8d"'),
}


class CheckError(TallyflowError):
    """The result is suspect, and was held back."""


@dataclass(frozen=True)
class Expectations:
    min_records: int = 0
    max_change: str | None = None
    fresh_within: str | None = None

    @classmethod
    def parse(cls, written: Mapping[str, object]) -> Expectations:
        texts = {name: str(value).replace(" ", "") for name, value in written.items()}
        for name, text in texts.items():
            if name not in _FORMS:
                hint = suggestion(name, list(_FORMS)) or f"; there are {', '.join(_FORMS)}"
                raise UsageError(f"expect has no check '{name}'{hint}")
            if not re.fullmatch(_FORMS[name][0], text):
                raise UsageError(f"{name} must be {_FORMS[name][1]}, not {written[name]!r}")
        return cls(int(texts.get("min_records", 0)), texts.get("max_change"), texts.get("fresh_within"))

    @property
    def freshness(self) -> timedelta | None:
        text = self.fresh_within
        return timedelta(**{_UNITS[text[-1]]: int(text[:-1])}) if text else None

    def check(self, records: int, before: tuple[str, int] | None) -> None:
        """`before` is the run to compare with, in words, and its records."""
        failed = []
        if records < self.min_records:
            failed.append(f"{counted(records, 'record')}, and min_records is {self.min_records:,}")
        if self.max_change and before:
            name, earlier = before
            change = Fraction(100 * abs(records - earlier), max(earlier, 1))
            if change > Fraction(self.max_change[:-1]):
                against = f"{float(change):,.1f}% {'more' if records > earlier else 'fewer'} than {name} ({earlier:,})"
                failed.append(f"{counted(records, 'record')} is {against}, and max_change is {self.max_change}")
        if failed:
            remedy = "Nothing was published. If the data is right, run again with --no-checks"
            raise CheckError(f"check failed: {'; '.join(failed)}. {remedy}")
