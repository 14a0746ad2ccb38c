"""Make a workspace, with the DAG file, settings and sample inputs."""

from __future__ import annotations

import argparse
import os
import shlex
from pathlib import Path

from pipelines.errors import printable
from pipelines.workspace.scaffolding import make_workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", nargs="?", default=".", help="Default: the current folder.")


def execute(arguments: argparse.Namespace) -> None:
    root = Path(arguments.folder).expanduser()
    enter = "" if root == Path() else f"cd {shlex.quote(str(root))} && "
    show_files(make_workspace(root), f"{enter}tallyflow run average")


def show_files(written: dict[Path, bool], next_command: str) -> None:
    for path, is_new in written.items():
        print(printable(f"{'Wrote' if is_new else 'Kept your'} {os.path.relpath(path)}"))
    print(printable(f"Next: {next_command}"))
