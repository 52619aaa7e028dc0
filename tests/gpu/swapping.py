"""What the tests of swap share: jobs in one domain, and what `xsched ps` says of their memory."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import test_memory
from running import CACHES, ONE_THREAD

PROGRAMS = Path(__file__).parent / "programs"
PATIENCE = 40
"""Seconds after which a wait counts as a hang. It is no statement about speed."""
START_PATIENCE = 90
"""The same for imports and compilers."""
NCCL = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_NET": "Socket", "NCCL_RAS_ENABLE": "0"}


def wait_until(condition: Callable[[], object], what: str, seconds: float = PATIENCE) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s until {what}"
        time.sleep(0.02)


class Job(test_memory.Job):
    def reply(self) -> dict:
        is_ready = select.select([self.process.stdout], [], [], PATIENCE)[0]
        assert is_ready, f"{self.log.name} hangs: {self.log.read_text()[-2000:]}"
        return super().reply()

    def answer(self) -> object:
        """To the code that was started last."""
        reply = self.reply()
        assert "answer" in reply, (reply, self.log.read_text())
        return reply["answer"]


class Card(test_memory.Card):
    """Its jobs are killed when the block ends."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.environment |= dict.fromkeys(ONE_THREAD, "1") | NCCL
        for name in ("XLA_CLIENT_MEM_FRACTION", "NCCL_DEBUG"):  # NCCL would write among the answers.
            self.environment.pop(name, None)
        self.programs: list[Stepping] = []

    def __enter__(self) -> "Card":
        return self

    def __exit__(self, *_: object) -> None:
        for program in self.programs:
            program.kill()
        for job in self.jobs:
            job.process.kill()
        for each in [*self.programs, *self.jobs]:
            each.process.wait(PATIENCE)

    def job(self, name: str, *flags: str, variables: Mapping[str, str] | None = None) -> Job:
        """It imports PyTorch at once. Call `answer` before anything else."""
        self.jobs.append(Job(self, name, flags, variables or {}))
        self.jobs[-1].start("import torch")
        return self.jobs[-1]

    def xsched(self, *arguments: str) -> str:
        command = [self.command, *arguments]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0, f"xsched {' '.join(arguments)}: {done.stderr}"
        return done.stdout

    def bytes_of(self, name: str, key: str) -> int:
        """The sum of `key` over the job's processes."""
        return sum(unit[key] or 0 for unit in json.loads(self.xsched("ps", "--json")) if unit["job"] == name)

    def swap(self, name: str, least: int) -> None:
        self.xsched("swap", name)
        away = self.bytes_of(name, "swapped_bytes")
        assert away >= least, f"only {away >> 20} MiB of {name} are out"

    def resume(self, name: str) -> None:
        self.xsched("resume", name)
        away = self.bytes_of(name, "swapped_bytes")
        assert away == 0, f"{away >> 20} MiB of {name} are still out"


class Stepping:
    """A program that prints a line for each step. Without `flags` for `xsched run` it runs unloaded."""

    def __init__(
        self, card: Card, name: str, flags: Sequence[str], words: Sequence[str], variables: Mapping[str, str]
    ) -> None:
        self.name, self._folder = name, card.folder / f"{name}{''.join(flags)}"
        self._folder.mkdir()
        caches = {cache: str(self._folder / cache.lower()) for cache in CACHES}
        launcher = [card.command, "run", "--name", name, *flags, "--"] if flags else []
        with (self._folder / "stdout").open("w") as stdout, (self._folder / "stderr").open("w") as stderr:
            self.process = subprocess.Popen(
                [*launcher, sys.executable, PROGRAMS / words[0], *words[1:]],
                env=card.environment | caches | dict(variables),
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                bufsize=0,
                start_new_session=True,
            )
        card.programs.append(self)

    def lines(self) -> list[str]:
        return (self._folder / "stdout").read_text().split("\n")[:-1]

    def log(self) -> str:
        return (self._folder / "stderr").read_text(errors="replace")

    def go_to(self, step: int) -> None:
        with contextlib.suppress(BrokenPipeError):  # `wait_for` says how it ended.
            self.process.stdin.write(b"%d\n" % step)

    def wait_for(self, count: int, seconds: float = PATIENCE) -> None:
        def is_there() -> bool:
            status = self.process.poll()
            assert status is None or len(self.lines()) >= count, f"{self.name} ended with status {status}"
            return len(self.lines()) >= count

        wait_until(is_there, f"{self.name} has printed {count} lines", seconds)

    def end_at(self, step: int) -> None:
        self.go_to(step)
        self.process.stdin.close()
        status = self.process.wait(PATIENCE)
        assert status == 0, f"{self.name} ended with status {status}"

    def show_stack(self) -> None:
        before = self.log()
        self.process.send_signal(signal.SIGUSR1)
        with contextlib.suppress(AssertionError):
            wait_until(lambda: self.process.poll() is not None or self.log() != before, "it answers", 1)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
