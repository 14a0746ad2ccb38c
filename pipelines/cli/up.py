"""Run Airflow and a Dask cluster on this machine, until Ctrl-C."""

from __future__ import annotations

import argparse

from pipelines.model.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=_port, default=8080, metavar="N", help="Airflow's port. Default: 8080.")
    parser.add_argument(
        "--dashboard-port", type=_port, default=8787, metavar="N", help="The Dask dashboard's port. Default: 8787."
    )
    parser.add_argument(
        "--memory", metavar="SIZE", help="The Dask workers' memory in all, such as 8GB. Default: half the machine's."
    )


def execute(arguments: argparse.Namespace) -> None:
    from pipelines.stack.environment import find_workspace
    from pipelines.stack.launcher import run_stack

    memory = Options().updated({"memory": arguments.memory}).memory
    run_stack(find_workspace(), arguments.port, arguments.dashboard_port, memory)


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"must be a number from 1 to 65535, not {text!r}")
    return int(text)
