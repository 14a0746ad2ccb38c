import contextlib
import gzip
import io
import os
import socket
import threading
from pathlib import Path

import paramiko
import polars as pl
import pytest

import pipelines
from pipelines.errors import InputError

PASSWORD, IN_URL = "hun/ter2", "hun%2Fter2"


class Login(paramiko.ServerInterface):
    def check_auth_password(self, username, password):
        return paramiko.AUTH_SUCCESSFUL if (username, password) == ("me", PASSWORD) else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED


class Files(paramiko.SFTPServerInterface):
    def __init__(self, server, root):
        self.root = root

    def list_folder(self, path):
        if not os.path.isdir(self.root + path):
            return paramiko.SFTP_NO_SUCH_FILE
        with os.scandir(self.root + path) as entries:
            return [paramiko.SFTPAttributes.from_stat(e.stat(follow_symlinks=False), e.name) for e in entries]

    def stat(self, path):
        if not os.path.exists(self.root + path):
            return paramiko.SFTP_NO_SUCH_FILE
        return paramiko.SFTPAttributes.from_stat(os.stat(self.root + path))

    def open(self, path, flags, attr):
        handle = paramiko.SFTPHandle()
        handle.readfile = io.BytesIO(Path(self.root + path).read_bytes())
        handle.stat = lambda: self.stat(path)
        return handle


class Server:
    def __init__(self, root):
        self.root, self.key, self.connections = root, paramiko.ECDSAKey.generate(), []
        self.socket = socket.create_server(("127.0.0.1", 0))
        self.port = self.socket.getsockname()[1]
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                self.connections.append(transport := paramiko.Transport(self.socket.accept()[0]))
                transport.add_server_key(self.key)
                transport.set_subsystem_handler("sftp", paramiko.SFTPServer, Files, str(self.root))
                transport.start_server(threading.Event(), Login())

    def hang_up(self):
        for transport in self.connections:
            transport.close()

    def sums(self, path, password=IN_URL, **options):
        url = f"sftp://me:{password}@127.0.0.1:{self.port}{path}"
        result = pipelines.compute("even_odd", url, storage_options={"key": "for S3"}, **options)
        assert "ter2" not in str(result.summary)
        return dict(result.table[:, :2].rows())


@pytest.fixture
def server(folder, monkeypatch, tmp_path):
    pl.DataFrame({"number": [10]}).write_parquet(parquet := io.BytesIO())
    files = {"in/a.txt": "1\n" * 50_000, "in/sub/b.gz": gzip.compress(b"2\n"), "c.parquet": parquet.getvalue()}
    server = Server(folder(files))
    (server.root / "in/link.parquet").symlink_to("../c.parquet")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    Path(".ssh").mkdir()
    Path(".ssh/known_hosts").write_text(f"[127.0.0.1]:{server.port} {server.key.get_name()} {server.key.get_base64()}")
    yield server
    server.hang_up()
    server.socket.shutdown(socket.SHUT_RDWR)
    server.socket.close()


def test_folders_globs_and_blocks_and_a_new_connection_after_a_lost_one(server):
    assert server.sums("/in", block_size="40KB") == {"even": 12, "odd": 50_000}
    server.hang_up()
    assert server.sums("/in/*/*.gz") == {"even": 2}
    with pytest.raises(InputError, match="no such file"):
        server.sums("/out")


def test_a_wrong_password_is_not_retried(server):
    with pytest.raises(InputError, match="Authentication failed"):
        server.sums("/in", "wrong")


def test_a_server_with_an_unknown_key_is_refused(server):
    server.key = paramiko.ECDSAKey.generate()
    with pytest.raises(InputError, match=r"is not in ~/\.ssh/known_hosts"):
        server.sums("/in")
