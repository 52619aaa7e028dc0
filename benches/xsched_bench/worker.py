"""The runner's end of the line protocol."""

import contextlib
import json
import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import Any

from .stats import Progress, Requests

TIMEOUT = 30.0
"""Seconds after which a worker counts as hung, on top of the time that its command should take."""
SLOW_COMMAND = 90.0
"""Seconds allowed for the first import of PyTorch, or for millions of launches."""

Workload = Mapping[str, str | int]


class BenchError(Exception):
    """A measurement cannot be trusted or finished."""


class Hung(BenchError):
    """A worker took too long."""


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, BenchError) else repr(error)


class Worker:
    """A child process that answers each JSON line with one. Its stderr is ours."""

    def __init__(
        self, name: str, command: Sequence[str], environment: Mapping[str, str], timeout: float = TIMEOUT
    ) -> None:
        self.name = name
        self._timeout = timeout
        self.used = False
        self.ended_on_purpose = False
        self.children: list[int] = []
        """The pids of its own processes that use the device. They must be scheduled as it is."""
        self._unread = b""
        # A child inherits an ignored SIGINT, as a shell's background jobs have, but not a handler.
        inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            self.process = subprocess.Popen(
                command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
            )
        except OSError as error:
            raise BenchError(f"{name} did not start: {error}") from error
        finally:
            signal.signal(signal.SIGINT, inherited)
        self.pid = self.process.pid
        """Of the process that uses the device. A worker that is only a client names its `engine`."""
        self._engine_fd: int | None = None
        assert self.process.stdin and self.process.stdout
        self._stdin, self._stdout = self.process.stdin, self.process.stdout

    def send(self, **command: object) -> None:
        self.used = True
        with contextlib.suppress(BrokenPipeError):  # `receive` says how the worker ended.
            self._stdin.write(json.dumps(command).encode() + b"\n")

    def receive(self, allowance: float = 0) -> dict[str, Any]:
        """Waits for a reply to a command that may take `allowance` seconds."""
        timeout = allowance + self._timeout
        deadline = time.monotonic() + timeout
        while b"\n" not in self._unread:
            if not select.select([self._stdout], [], [], max(0, deadline - time.monotonic()))[0]:
                raise Hung(f"{self.name} did not answer in {timeout:.0f} s")
            if not (data := os.read(self._stdout.fileno(), 1 << 16)):
                raise BenchError(f"{self.name} ended with status {self.wait()}")
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        try:
            reply = dict(json.loads(line))
        except ValueError as error:
            raise BenchError(f"{self.name} answered {line[:200]!r}") from error
        if (engine := reply.pop("engine", self.pid)) != self.pid:
            self.pid, self._engine_fd = engine, os.pidfd_open(engine)
        return reply

    def serve(self, workload: Workload, pauses: Sequence[float], limit: float) -> Requests:
        """Makes a request after each pause, for `limit` seconds at most."""
        self.send(op="serve", workload=workload, pauses=pauses, limit=limit)
        return Requests(**self.receive(limit))

    def hang_up(self) -> None:
        """Asks the worker to exit."""
        self._stdin.close()

    def wait(self) -> int:
        try:
            return self.process.wait(self._timeout)
        except subprocess.TimeoutExpired as error:
            raise Hung(f"{self.name} did not exit in {self._timeout:.0f} s") from error

    def end_with(self, number: signal.Signals) -> None:
        self.ended_on_purpose = True
        self.process.send_signal(number)

    def discard(self) -> None:
        self.process.kill()
        with contextlib.suppress(BenchError):
            self.wait()
        if self._engine_fd is not None:  # It has its memory on the card until it has ended too.
            select.select([self._engine_fd], [], [], self._timeout)
            os.close(self._engine_fd)
            self._engine_fd = None
        self._stdin.close()
        self._stdout.close()


def start_each(workers: Sequence[Worker], jobs: Sequence[tuple[Workload, int]]) -> None:
    """Starts a job in each worker, given as a step and how many to keep in flight. Waits for first steps."""
    for worker, (workload, depth) in zip(workers, jobs, strict=True):
        worker.send(op="start", workload=workload, depth=depth)
    for worker in workers:
        worker.receive()


def start(workers: Sequence[Worker], workload: Workload, depth: int) -> None:
    start_each(workers, [(workload, depth)] * len(workers))


def stop(workers: Sequence[Worker]) -> list[Progress]:
    for worker in workers:
        worker.send(op="stop")
    return [Progress(**worker.receive()) for worker in workers]
