import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time

import psutil
import pytest
from dask.system import CPU_COUNT
from distributed import Client, Security

from pipelines.stack.launcher import free_port
from tests.airflow.stack import part, until


def test_every_port_is_loopback_and_every_secret_is_private(stack):
    processes = psutil.Process(stack.process.pid).children(recursive=True)
    ids = {process.pid for process in processes}
    listening = [c.laddr.ip for c in psutil.net_connections() if c.pid in ids and c.status == psutil.CONN_LISTEN]
    assert len(listening) >= 3 and set(listening) == {"127.0.0.1"}
    state = stack.root / ".tallyflow"
    assert stat.S_IMODE(state.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in (state / "secrets").iterdir()} == {0o600}


def test_dask_takes_only_clients_with_the_workspaces_certificate(stack):
    settings = stack.root / ".tallyflow/dask.json"
    address = json.loads(settings.read_text())["scheduler-address"]
    stranger = Security.temporary()
    stranger.tls_ca_file = str(stack.root / ".tallyflow/secrets/dask.pem")
    with pytest.raises(OSError):
        Client(address, security=stranger, timeout=2, set_as_default=False)
    script = "import distributed; print(len(distributed.Client().nthreads()))"
    owner = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"DASK_CONFIG": str(settings)})
    assert int(owner) == CPU_COUNT


def test_each_worker_has_a_share_of_the_memory_and_spills_to_a_private_folder(stack):
    script = "import distributed, json; print(json.dumps(distributed.Client().scheduler_info()['workers']))"
    environment = os.environ | {"DASK_CONFIG": str(stack.root / ".tallyflow/dask.json")}
    workers = json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment)).values()
    assert all(0 < worker["memory_limit"] <= psutil.virtual_memory().total / 2 / len(workers) for worker in workers)
    spill = stack.root / ".tallyflow/spill"
    assert all(worker["local_directory"].startswith(f"{spill}/") for worker in workers)
    assert stat.S_IMODE(spill.stat().st_mode) == 0o700


def test_a_second_up_in_the_same_workspace_is_refused(stack, command, monkeypatch):
    monkeypatch.chdir(stack.root)
    status, _, errors = command("up", f"--port={free_port()}", f"--dashboard-port={free_port()}")
    assert status == 1 and "already running" in errors


def dawdling_run(stack):
    """A run whose mapper is at work in a process on every core."""
    shutil.rmtree(stack.root / "beats", ignore_errors=True)
    (stack.root / "beats").mkdir()
    (stack.root / "dawdle").touch()
    run = stack.airflow.trigger("slow")
    until(lambda: len(list((stack.root / "beats").iterdir())) == CPU_COUNT)
    return run


def test_marking_a_task_failed_stops_its_dask_work(stack, airflow):
    run = dawdling_run(stack)
    airflow.of(run, "/taskInstances/reduce", "PATCH", new_state="failed")
    # Left alone, a block would take 100 s, and Airflow would kill the task after 60.
    until(lambda: all(time.time() - beat.stat().st_mtime > 2 for beat in (stack.root / "beats").iterdir()), 40)
    assert airflow.finished(run)["state"] == "failed"


def test_a_killed_dask_scheduler_is_reported_and_the_retry_succeeds(stack, airflow):
    run = dawdling_run(stack)
    stack.component("dask scheduler").kill()
    (stack.root / "dawdle").unlink()
    run = airflow.finished(run)
    assert run["state"] == "success"
    assert airflow.tasks(run)["reduce"]["try_number"] > 1
    assert part(airflow.output(run)) == f"a\t{10_000 * CPU_COUNT}\n"
    assert "dask-scheduler was killed by signal 9" in stack.errors


def test_ctrl_c_during_a_run_leaves_no_process(stack):
    dawdling_run(stack)
    processes = psutil.Process(stack.process.pid).children(recursive=True)
    stack.process.send_signal(signal.SIGINT)
    stack.process.communicate(timeout=120)
    assert stack.process.returncode == 0 and "Traceback" not in stack.errors
    assert not (stack.root / ".tallyflow/spill").exists()
    assert [process for process in processes if process.is_running() and process.status() != "zombie"] == []
