"""A job's Polars expressions: checked, and rewritten to be exact."""
