"""Inputs -> manifest: which files a run reads."""

from pipelines.sources.manifest import find_files, list_inputs, would_read

__all__ = ["find_files", "list_inputs", "would_read"]
