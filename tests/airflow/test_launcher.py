import socket

import pytest

from pipelines.stack.launcher import free_port
from tests.airflow.stack import make_workspace


def up(command, *more):
    return command("up", f"--port={free_port()}", f"--dashboard-port={free_port()}", *more)


@pytest.mark.parametrize("flag", ["--port", "--dashboard-port"])
def test_a_port_in_use_is_named_with_its_flag(tmp_path, command, flag):
    make_workspace(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        status, _, errors = up(command, f"{flag}={port}")
    assert status == 1 and f"port {port} is in use" in errors and f"with {flag}" in errors


def test_a_folder_that_is_no_workspace_is_refused_and_left_as_it_was(tmp_path, command):
    status, _, errors = up(command)
    assert status == 2 and "tallyflow init" in errors
    assert not list(tmp_path.iterdir())


def test_a_component_that_cannot_start_is_quoted(tmp_path, command, monkeypatch):
    make_workspace(tmp_path)
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", f"sqlite:///{tmp_path}/absent/airflow.db")
    status, _, errors = up(command)
    assert status == 1 and "migration stopped with status 1" in errors and "unable to open database" in errors
