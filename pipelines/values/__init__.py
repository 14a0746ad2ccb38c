"""Cells -> text, numbers, dates and times."""
