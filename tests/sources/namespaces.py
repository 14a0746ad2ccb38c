"""Shell scripts that run with mounts of their own, which nothing else sees."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TALLYFLOW = shlex.quote(str(Path(sys.executable).with_name("tallyflow")))


def isolated(script):
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script]


def _permitted():
    probe = isolated("mount -t tmpfs none .")
    return shutil.which("unshare") and subprocess.run(probe, capture_output=True).returncode == 0


needs_namespaces = pytest.mark.skipif(not _permitted(), reason="mount namespaces are not permitted here")
