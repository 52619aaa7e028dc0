"""Starts workers, keeps them from case to case, and checks at the end that their arm was in force."""

import contextlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import mps
from .arms import MPS, Arm
from .machine import Machine, Program, base_environment
from .worker import BenchError, Worker, describe


@dataclass(frozen=True)
class Role:
    """A worker's part in a case. Cases that name the same role share the worker."""

    program: Program
    name: str
    priority: int = 0
    domain: str = "shared"
    """Within one arm and program, roles with the same domain are scheduled together."""
    settings: tuple[tuple[str, str], ...] = ()
    """More variables, for the arms with the preload."""


Seat = tuple[Arm, Role]


class Pool:
    def __init__(self, machine: Machine, scratch: Path, timeout: float) -> None:
        self.workers: dict[Seat, Worker] = {}
        self.reports: dict[str, dict[str, Any]] = {}
        self.hung: set[tuple[Arm, Program]] = set()
        """These are not tried again, since each try would cost a timeout."""
        self.machine = machine
        self._timeout = timeout
        self._scratch = scratch
        self._mps: mps.Daemon | None = None

    @classmethod
    @contextlib.contextmanager
    def open(cls, machine: Machine, timeout: float) -> Iterator["Pool"]:
        # Domains belong in memory, as the default one is, and MPS needs short paths for its sockets.
        with tempfile.TemporaryDirectory(prefix="xsched-bench-", dir="/dev/shm") as scratch:
            pool = cls(machine, Path(scratch), timeout)
            try:
                yield pool
            finally:
                pool.discard(list(pool.workers))
                if pool._mps:
                    pool._mps.close()

    def worker(self, arm: Arm, role: Role) -> Worker:
        """Starts the worker unless it is there already. Does not wait for it."""
        if (arm, role) not in self.workers:
            command, environment = self.machine.command(role.program, self._scratch)
            environment = base_environment() | environment | self._arm_environment(arm, role)
            if arm.preload:
                settings = dict(arm.settings)
                library = settings.pop("LD_PRELOAD", self.machine.library)
                environment |= {**settings, "LD_PRELOAD": f"{library} {environment.get('LD_PRELOAD', '')}"}
            name = f"{arm.name}/{role.program.value}/{role.name}"
            self.workers[arm, role] = Worker(name, command, environment, self._timeout)
        return self.workers[arm, role]

    def domain(self, arm: Arm, role: Role) -> Path:
        return self._scratch / f"{arm.name}-{role.program.value}-{role.domain}"

    def discard(self, seats: Iterable[Seat]) -> None:
        for seat in seats:
            if worker := self.workers.pop(seat, None):
                worker.discard()

    def retire(self, seats: Iterable[Seat]) -> dict[Seat, str]:
        """Lets the workers exit, and says which of them were not scheduled as their arm claims."""
        leaving = {seat: self.workers[seat] for seat in seats}
        for worker in leaving.values():
            worker.hang_up()
        problems = {}
        for (arm, role), worker in leaving.items():
            try:
                if worker.used and not worker.ended_on_purpose:
                    self._verify(arm, worker)
            except (BenchError, ValueError, KeyError) as error:  # The last two: a malformed report.
                problems[arm, role] = describe(error)
        self.discard(leaving)
        return problems

    def _arm_environment(self, arm: Arm, role: Role) -> dict[str, str]:
        if arm == MPS:
            self._mps = self._mps or mps.Daemon(self._scratch)
            return self._mps.client_environment(urgent=role.priority > 0)
        if not arm.preload:
            return {}
        if "LD_PRELOAD" not in dict(arm.settings) and not self.machine.library.exists():
            raise BenchError(f"{self.machine.library} is missing")
        return {
            "XSCHED_DOMAIN": str(self.domain(arm, role)),
            "XSCHED_REPORT": str(self._scratch / "report"),
            **({"XSCHED_PRIORITY": str(role.priority)} if role.priority else {}),
            **dict(role.settings),
            **({"XSCHED_MAX_LEVEL": str(arm.level)} if arm.level else {}),
        }

    def _verify(self, arm: Arm, worker: Worker) -> None:
        if status := worker.wait():
            raise BenchError(f"{worker.name} ended with status {status}")
        if arm == MPS and not (self._mps and self._mps.has_server()):
            raise BenchError(f"{worker.name} ran without an MPS server")
        if not arm.preload:
            return
        file = self._scratch / "report"
        reports = map(json.loads, file.read_text().splitlines() if file.exists() else [])
        report = {report["pid"]: report for report in reports}.get(worker.process.pid)
        if not report or not report["commands"] or not report["level"]:
            raise BenchError(f"{worker.name} ran unscheduled")
        self.reports[worker.name] = report
        if arm.level not in (None, report["level"]):
            raise BenchError(f"{worker.name} ran at level {report['level']}")
