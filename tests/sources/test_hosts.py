"""A scheduler and two workers as processes of their own, behind TLS. Neither worker sees the client's disk."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest
from distributed import Client, Security

from tests.sources.namespaces import isolated, needs_namespaces

pytestmark = needs_namespaces
PROGRAMS = Path(sys.executable).parent
LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"


class Hosts:
    def __init__(self, root):
        self.root, self.disk, self.security = root, root / "client", Security.temporary()
        self.disk.mkdir()
        for name, pem in {"cert": self.security.tls_ca_file, "key": self.security.tls_client_key}.items():
            (root / f"{name}.pem").write_text(pem)
        self.tls = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": f"{root}/cert.pem"} | {
            f"DASK_DISTRIBUTED__COMM__TLS__{role}__{name.upper()}": f"{root}/{name}.pem"
            for role in ("SCHEDULER", "WORKER", "CLIENT")
            for name in ("cert", "key")
        }

    @contextlib.contextmanager
    def host(self, name, words):
        (self.root / name).mkdir()
        mounts = "".join(f"mount -t tmpfs none {shlex.quote(str(f))} && " for f in (self.disk, self.root / name))
        script = f"{mounts} cd $PWD && exec {shlex.quote(str(PROGRAMS / 'dask'))} {words} {LOOPBACK}"
        with subprocess.Popen(isolated(script), cwd=self.root / name, env=os.environ | self.tls) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *words, tls=True):
        environment = os.environ | {"DASK_SCHEDULER_ADDRESS": self.address} | (self.tls if tls else {})
        line = [PROGRAMS / "tallyflow", "run", "even_odd", *words]
        return subprocess.run(line, cwd=self.disk, env=environment, capture_output=True, text=True, timeout=120)


@pytest.fixture(scope="module")
def hosts(s3_server, tmp_path_factory):
    hosts = Hosts(tmp_path_factory.mktemp("hosts"))
    announcement = hosts.root / "scheduler.json"
    with contextlib.ExitStack() as stack:
        words = f"scheduler --protocol tls --port 0 --scheduler-file {announcement}"
        scheduler = stack.enter_context(hosts.host("scheduler", words))
        while not (announcement.exists() and announcement.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        hosts.address = json.loads(announcement.read_text())["address"]
        for name in ("first", "second"):
            stack.enter_context(hosts.host(name, f"worker {hosts.address} --nthreads 1 --no-nanny"))
        hosts.client = stack.enter_context(Client(hosts.address, security=hosts.security, set_as_default=False))
        hosts.client.wait_for_workers(2, timeout=120)
        yield hosts


def test_both_workers_read_the_store(hosts, bucket):
    bucket.put({f"in/{name}.txt": "".join(f"{n}\n" for n in range(50_000)) for name in "ab"})
    (hosts.disk / "tallyflow.toml").write_text(f'cache = "{bucket.url}/cache"\n')
    done = hosts.run(f"{bucket.url}/in", "--output", f"{bucket.url}/out", "--block-size", "50KB")
    assert done.returncode == 0, done.stderr
    assert bucket.files("out/")["part-r-00000"].decode() == f"even\t{2 * 24_999 * 25_000}\nodd\t{2 * 25_000**2}\n"
    assert bucket.files("cache/")
    used_the_store = hosts.client.run(lambda: "s3fs" in sys.modules)
    assert [(address[:6], used) for address, used in used_the_store.items()] == [("tls://", True)] * 2


def test_a_worker_that_cannot_see_a_local_input(hosts):
    (hosts.disk / "numbers.txt").write_text("1\n")
    done = hosts.run("numbers.txt", "--no-cache")
    assert done.returncode == 1
    assert "numbers.txt: the worker on " in done.stderr
    assert "give all hosts the same folder, or use a bucket" in done.stderr


def test_a_client_without_the_keys_is_told_so(hosts):
    (hosts.disk / "numbers.txt").write_text("1\n")
    done = hosts.run("numbers.txt", "--no-cache", tls=False)
    assert done.returncode != 0
    assert "TLS" in done.stderr
    assert "Traceback" not in done.stderr
