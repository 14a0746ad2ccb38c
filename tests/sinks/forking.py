"""A warm process that forks the command for each line of JSON that it reads, and can kill it while it publishes.

It computes nothing itself, since Polars' threads would not survive a fork.
"""

import json
import os
import resource
import signal
import sys
import time

import pipelines.execution.run  # noqa: F401
from pipelines.cli.main import execute
from pipelines.report import rendering
from pipelines.sinks import output, staging

FILE_EVENTS = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.symlink", "os.chmod", "fcntl.flock"}


def run_command(words, started, kill_at_step=None, exchange=True, file_bytes=None, kill_after=None):
    publish_result, steps = output.publish_result, iter(range(10**9))

    def count(event, _):
        if event in FILE_EVENTS and next(steps) == kill_at_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def watched(*arguments):
        os.write(started, b".")
        if file_bytes:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
        sys.addaudithook(count)
        return publish_result(*arguments)

    output.publish_result = watched
    if not exchange:
        staging._exchange = lambda *paths: False
    return execute(words)


def start(order):
    (started, starting), (said, saying) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(saying, 2)
        os.chdir(order.pop("cwd"))
        os._exit(run_command(started=starting, **order))
    os.close(starting), os.close(saying)
    return child, started, said, order.get("kill_after")


def finish(child, started, said, kill_after):
    with open(started, "rb") as publishing, open(said) as errors:
        publishing.read(1)
        began = time.perf_counter()
        if kill_after is not None:
            time.sleep(kill_after)
            os.kill(child, signal.SIGKILL)
        text, seconds = errors.read(), time.perf_counter() - began
    return {"status": os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), "errors": text, "seconds": seconds}


if __name__ == "__main__":
    rendering.environment().get_template("report.html")
    for line in sys.stdin:
        children = [start(order) for order in json.loads(line)]
        print(json.dumps([finish(*child) for child in children]), flush=True)
