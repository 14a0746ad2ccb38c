"""A workbook's sheets as delimited text, so that titles, headers and totals follow the rules for text."""

from pipelines.formats.workbook.reader import Workbook

__all__ = ["Workbook"]
