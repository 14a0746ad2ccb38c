"""Facts about this copy of Tallyflow: what code it is, and where it may keep caches."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from pathlib import Path

import polars as pl

PACKAGE = Path(__file__).parent


def source_digest(*patterns: str) -> str:
    sources = sorted(path for pattern in patterns for path in PACKAGE.glob(pattern))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sources)).hexdigest()[:16]


@functools.cache
def engine_version() -> str:
    """Changes with any code that could change an answer."""
    python = ".".join(map(str, sys.version_info[:2]))
    return f"{source_digest('**/*.py')} (Python {python}, Polars {pl.__version__})"


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tallyflow"
