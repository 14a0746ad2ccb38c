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
    # Compose passes these on even where they are not set, and S3's client would take an empty one at its word.
    environment = {name: value for name, value in environment.items() if value or not name.startswith("AWS_")}
    os.execvpe(command[0], command, environment)


if __name__ == "__main__":
    main(sys.argv[1:])
