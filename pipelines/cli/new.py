"""Write a working job file and sample input to start from."""

from __future__ import annotations

import argparse

from pipelines.cli.init import show_files
from pipelines.workspace.scaffolding import make_job
from pipelines.workspace.settings import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="The job's name. Its file is jobs/NAME.py.")


def execute(arguments: argparse.Namespace) -> None:
    show_files(make_job(Workspace.find(), arguments.name), f"tallyflow run {arguments.name}")
