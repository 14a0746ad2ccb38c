"""A real PostgreSQL on loopback. Import both fixtures into a test module, and ask for `database`."""

import contextlib
import glob
import os
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path
from urllib.parse import quote

import psycopg2
import pytest

PASSWORD = "open@sesame/77"


class Database:
    def __init__(self, port, name):
        self.port, self.name = port, name
        self.url = f"postgresql://loader:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/{name}"

    def rows(self, sql):
        """Runs a statement, and gives its rows if it has any."""
        with contextlib.closing(psycopg2.connect(self.url)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(sql)
            return cursor.description and cursor.fetchall()


@contextlib.contextmanager
def running_server():
    binaries = max(glob.glob("/usr/lib/postgresql/*/bin"), default=None) or pytest.skip("PostgreSQL is not installed")
    account = {"user": "postgres", "cwd": "/"} if os.getuid() == 0 else {}  # it refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        Path(folder, "password").write_text(PASSWORD)
        os.chmod(f"{folder}/password", 0o644)

        def run(program, *words):
            line = [f"{binaries}/{program}", f"--pgdata={folder}/data", *words]
            subprocess.run(line, check=True, stdout=subprocess.DEVNULL, **account)

        run("initdb", "-U", "loader", f"--pwfile={folder}/password", "--auth=scram-sha-256", "--no-sync", "-E", "UTF8")
        run("pg_ctl", "start", f"--log={folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        try:
            yield Database(port, "postgres")
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(scope="module")
def postgres_server():
    with running_server() as server:
        yield server


@pytest.fixture
def database(postgres_server):
    """A new, empty one."""
    name = f"test_{uuid.uuid4().hex}"
    postgres_server.rows(f"CREATE DATABASE {name}")
    return Database(postgres_server.port, name)
