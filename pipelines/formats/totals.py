"""The labels of rows that sum up others. The patterns suit both Python and Polars."""

from __future__ import annotations

import re

from pipelines.errors import InputError, excerpt

# Chinese sheets space a word of two characters out to the width of a name.
_CHINESE = r"[合总小]\s*计"
_WORD = rf"(?:(?:sub[- ]?|grand\s+)?totals?|{_CHINESE})"
# A totals word alone.
BARE_LABEL = rf"(?i)^{_WORD}\s*[:：]?$"
# In a row's first filled cell it may go on, as in `Total: North` or `Total (20 overs)`.
LABEL = rf"(?i)^{_WORD}\s*(?:[:：(（].*)?$"
# These also name firms and people, so the rest of the row decides.
ENDS_IN_LABEL = rf"(?i)(?:\s{_WORD}|{_CHINESE}):?$"
_OTHER_WORDS = (
    "sum",
    "summe",
    "somme",
    "suma",
    "soma",
    "somma",
    "gesamt",
    "gesamtergebnis",
    "totaal",
    "totale",
    "average",
)
LOOSE_LABEL = rf"{ENDS_IN_LABEL}|^{_WORD}\s|^(?:{'|'.join(_OTHER_WORDS)})\s*:?$"
# The first word of each of them, for the scanner to look out for.
SURE_STEMS = ("total", "totals", "sub", "subtotal", "subtotals", "grand", "合", "总", "小")
STEMS = (*SURE_STEMS, *_OTHER_WORDS)
# What else the rows at a table's end are called, once one of them is known to hold the sums.
_SUMMARY_LABEL = r"^(?:all(?: \w+)?|overall|mean|avg|median|min(?:imum)?|max(?:imum)?|count)\s*:?$"

is_bare_label = re.compile(BARE_LABEL).match
is_label = re.compile(LABEL).match
may_be_label = re.compile(f"{LOOSE_LABEL}|{_SUMMARY_LABEL}|{LABEL.removeprefix('(?i)')}").search


def totals_row_error(text: str, place: str, line: int) -> InputError:
    remedy = "Pass --totals skip to leave such rows out, or --totals keep to read them"
    return InputError(f"{excerpt(text)} looks like a totals row, which would be counted twice. {remedy}", place, line)
