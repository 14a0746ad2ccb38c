"""No Docker engine is needed: the file is validated, and its services' commands run natively on a real PostgreSQL."""

import contextlib
import glob
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pytest
import yaml

from pipelines.stack.component import Component
from pipelines.stack.credentials import Credentials
from pipelines.stack.launcher import free_port
from tests.airflow.stack import Airflow, make_workspace, part, until

COMPOSE = Path(__file__).parents[2] / "docker-compose.yaml"
SERVERS = ("api-server", "scheduler", "dag-processor", "triggerer", "dask-scheduler", "dask-worker")


def test_the_file_follows_the_compose_schema():
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec", COMPOSE]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_only_the_two_interfaces_are_published_and_no_password_is_written():
    services = yaml.safe_load(COMPOSE.read_text())["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ports == ["127.0.0.1:8080:8080", "127.0.0.1:8787:8787"]
    assert {name for name, service in services.items() if "healthcheck" in service} == {*SERVERS, "postgres"}
    variables = {name for service in services.values() for name in service["environment"]}
    assert [name for name in variables if re.match("(?!AWS_).*(PASSWORD|SECRET|_KEY)", name)] == [
        "POSTGRES_PASSWORD_FILE"
    ]
    for service in ("scheduler", "triggerer", "api-server", "dask-worker"):
        assert services[service]["environment"]["AWS_SECRET_ACCESS_KEY"] == "${AWS_SECRET_ACCESS_KEY:-}"


def native_services(root):
    """The services with their hosts as loopback, their ports as free ones, and their volumes as folders."""
    ports = {port: str(free_port()) for port in ("5432", "8080", "8786", "8787", "8790")}
    text = re.sub(r"(?<=[/@])(postgres|api-server|dask-scheduler)(?=:\d)|0\.0\.0\.0", "127.0.0.1", COMPOSE.read_text())
    text = re.sub("|".join(ports), lambda port: ports[port[0]], text)
    text = re.sub(r"\$\{\w+:-(.*?)\}", lambda variable: variable[1] or "''", text)
    text = re.sub(r" /(workspace|state)", lambda folder: f" {root}/{folder[1]}", text)
    return yaml.safe_load(text)["services"], ports


@contextlib.contextmanager
def postgres(binaries, service, port):
    """What the official image does with the service's variables. PostgreSQL refuses to run as root."""
    settings, account = service["environment"], {"user": "postgres", "cwd": "/"} if os.getuid() == 0 else {}
    password = Path(settings["POSTGRES_PASSWORD_FILE"]).read_text()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        Path(folder, "password").write_text(password)
        os.chmod(f"{folder}/password", 0o644)
        data, user = f"--pgdata={folder}/data", f"--username={settings['POSTGRES_USER']}"

        def run(program, *words):
            environment = os.environ | {"PGPASSWORD": password}
            subprocess.run([f"{binaries}/{program}", *words], check=True, env=environment, **account)

        run("initdb", data, user, f"--pwfile={folder}/password", "--auth=scram-sha-256", "--no-sync", "-E", "UTF8")
        run("pg_ctl", "start", data, f"--log={folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        try:
            run("createdb", "--host=127.0.0.1", f"--port={port}", user, settings["POSTGRES_DB"])
            yield
        finally:
            run("pg_ctl", "stop", data, "--mode=immediate")


def test_the_services_commands_run_a_job_on_postgresql(tmp_path):
    binaries = max(glob.glob("/usr/lib/postgresql/*/bin"), default=None) or pytest.skip("PostgreSQL is not installed")
    pytest.importorskip("psycopg2")
    settings = "[jobs.average]\nsettle = 1\n[jobs.cricket]\nwatch = false\n[jobs.even_odd]\nwatch = false\n"
    make_workspace(tmp_path / "workspace", settings + '[jobs._overview]\nschedule = "never"')
    shutil.copy(
        Path(__file__).parent / "release-0.1.0/tallyflow_dags.py.txt", tmp_path / "workspace/dags/tallyflow_dags.py"
    )
    services, ports = native_services(tmp_path)
    path = os.pathsep.join([str(Path(sys.executable).parent), binaries, os.environ["PATH"]])
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    # The session's cache has the compiled kernels.
    own = {"PATH": path, "XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"], "no_proxy": "127.0.0.1"}

    def environment(name):
        return inherited | services[name]["environment"] | own

    def start(name):
        words = [*services[name]["entrypoint"], *services[name]["command"]]
        assert words[:3] == ["python", "-P", "-m"]
        component = Component(name, words[3:], environment(name), tmp_path)
        component.start()
        stack.callback(component.kill)
        return component

    def complete(name):
        component = start(name)
        until(lambda: component.status() is not None)
        assert component.status() == 0, component.last_words()

    def is_healthy(name):
        return subprocess.run(services[name]["healthcheck"]["test"][1:], env=environment(name)).returncode == 0

    def is_serving():
        assert not [server.last_words() for server in servers if server.status() is not None]
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False)

    with contextlib.ExitStack() as stack:
        complete("secrets")
        stack.enter_context(postgres(binaries, services["postgres"], ports["5432"]))
        complete("migration")
        servers, url = [start(name) for name in SERVERS], f"http://127.0.0.1:{ports['8080']}"
        until(is_serving)
        airflow = Airflow(url, Credentials(tmp_path / "state").password)
        until(airflow.dags)
        run = airflow.nth_run("average", 1)
        assert part(airflow.output(run)) == airflow.tab(run, "part-r-00000").text
        assert part(airflow.output(run)) == "Lisi\t89\nWanghua\t84\nZhangsan\t85\n"
        assert [name for name in (*SERVERS, "postgres") if not is_healthy(name)] == []
        assert not (tmp_path / "state/airflow/airflow.db").exists()
