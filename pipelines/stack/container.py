"""The entry point of the Compose services: adds the generated secrets to the environment, and runs a command."""

from __future__ import annotations

import os
import sys

from pipelines.stack.credentials import Credentials
from pipelines.stack.environment import find_workspace, stack_environment


def main(command: list[str]) -> None:
    workspace = find_workspace()
    credentials = Credentials(workspace.state_folder)
    environment = stack_environment(workspace, credentials) | {"PGPASSWORD": credentials.key("postgres", 33)}
    os.execvpe(command[0], command, environment)


if __name__ == "__main__":
    main(sys.argv[1:])
