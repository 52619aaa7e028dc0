"""What the programs that are moved share. Each prints a digest for each step, the same on every run."""

import faulthandler
import itertools
import os
import select
import signal
from collections.abc import Iterator

STORE_BYTES = 3 << 29
"""Each holds at least this much that it reads in every step, so that it is worth moving."""


def steps() -> Iterator[int]:
    """Counts up to the last number on stdin, and waits there. It ends there once stdin is closed."""
    faulthandler.register(signal.SIGUSR1)  # Shows where a hung program is.
    goal, is_open = 0, True
    for step in itertools.count():
        while is_open and select.select([0], [], [], 0 if step < goal else None)[0]:
            words = os.read(0, 4096).split()
            goal, is_open = int(words[-1]) if words else goal, bool(words)
        if step >= goal:
            return
        yield step
