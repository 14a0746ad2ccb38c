"""Lets runs on any hosts take turns at a folder in an object store, which has no locks.

A run writes a claim and then lists the claims. If its own is the only live one, the turn is its own:
a rival that claims later must see it. Ages come from the store's clock, so hosts need not agree on the time.
"""

from __future__ import annotations

import contextlib
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from pipelines.errors import TransientError

# How long a killed run's claim holds the others up. A live run renews its claim well within this.
LEASE_SECONDS = 60.0
_WAIT_SECONDS = 3600


@contextlib.contextmanager
def turn(system: Any, claims: str) -> Iterator[Callable[[], None]]:
    """Waits for the turn. Gives a function to call before each change, which raises if the turn has lapsed."""
    claim, done, renewed = f"{claims}/{uuid.uuid4().hex}", threading.Event(), 0.0

    def confirm() -> None:
        if time.time() - renewed > LEASE_SECONDS / 2:
            raise TransientError("publishing stalled for so long that another run may have taken the output over")

    def renew() -> None:
        nonlocal renewed
        while not done.wait(LEASE_SECONDS / 10):
            with contextlib.suppress(Exception):  # `confirm` reports it, if it lasts
                began = time.time()
                system.pipe_file(claim, b"")
                confirm()
                renewed = began

    def withdraw() -> None:
        with contextlib.suppress(Exception):  # it expires anyway
            system.rm_file(claim)

    with contextlib.ExitStack() as stack:
        stack.callback(withdraw)
        renewed = _win(system, claims, claim)
        renewer = threading.Thread(target=renew, daemon=True)
        renewer.start()
        stack.callback(renewer.join)
        stack.callback(done.set)
        yield confirm


def _win(system: Any, claims: str, claim: str) -> float:
    """The time of the claim that met no rival."""
    deadline = time.time() + _WAIT_SECONDS
    while (claimed := time.time()) < deadline:
        system.pipe_file(claim, b"")
        now, rivals = system.modified(claim), 0
        for other in system.ls(claims, detail=False):
            if other != claim and not other.endswith("/"):
                with contextlib.suppress(FileNotFoundError):
                    if (now - system.modified(other)).total_seconds() > LEASE_SECONDS:
                        system.rm_file(other)
                    else:
                        rivals += 1
        if not rivals:
            return claimed
        system.rm_file(claim)
        time.sleep(random.uniform(0.1, 1))
    raise TransientError("other runs have been publishing to the same output for an hour")
