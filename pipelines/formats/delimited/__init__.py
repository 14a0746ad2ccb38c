"""Delimited text: what a file's first and last lines say about it, and its records as batches."""
