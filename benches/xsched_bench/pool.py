"""Starts workers, keeps them from case to case, and checks at the end that their arm was in force."""

import contextlib
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from . import mps
from .arms import LATENCY, MPS_CAP, Arm
from .machine import Machine, Program, base_environment
from .worker import BenchError, Hung, Worker, describe


@dataclass(frozen=True)
class Role:
    """A worker's part in a case. Cases that name the same role share the worker."""

    program: Program
    name: str
    priority: int = 0
    domain: str = "shared"
    """Within one arm and family of programs, roles with the same domain are scheduled together."""
    settings: tuple[tuple[str, str], ...] = ()
    """More variables, for the arms with the preload."""
    user: int | None = None
    """Another user to run as, which only root can ask for. It keeps root's access to files."""


WorkerId = tuple[Arm, Role]
"""There is one worker for each arm and role."""


class Pool:
    def __init__(self, machine: Machine, scratch: Path, programs: Path, timeout: float) -> None:
        self.workers: dict[WorkerId, Worker] = {}
        self.reports: dict[str, dict[str, Any]] = {}
        self.hung: set[tuple[Arm, Program]] = set()
        """The arms in which a program hung. They are not tried again, since each try would cost a timeout."""
        self.machine = machine
        self._timeout = timeout
        self._scratch = scratch
        self._programs = programs
        self._mps: mps.Daemon | None = None
        self._uses = itertools.count()

    @classmethod
    @contextlib.contextmanager
    def open(cls, machine: Machine, timeout: float) -> Iterator["Pool"]:
        # Domains belong in memory, as the default one is, and MPS needs short paths for its sockets.
        # Compiled programs go elsewhere, since a container's /dev/shm does not let them run.
        with (
            tempfile.TemporaryDirectory(prefix="xsched-bench-", dir="/dev/shm") as scratch,
            tempfile.TemporaryDirectory(prefix="xsched-bench-") as programs,
        ):
            pool = cls(machine, Path(scratch), Path(programs), timeout)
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
            self.workers[arm, role] = self._start(arm, role, command, environment)
        return self.workers[arm, role]

    def in_new_domain(self, role: Role) -> Role:
        return replace(role, domain=f"use{next(self._uses)}")

    def single_use(
        self, arm: Arm, role: Role, source: str, arguments: Sequence[str]
    ) -> contextlib.AbstractContextManager[Worker]:
        """As `in_domain`, in a new one."""
        return self.in_domain(arm, self.in_new_domain(role), source, arguments)

    @contextlib.contextmanager
    def in_domain(self, arm: Arm, role: Role, source: str, arguments: Sequence[str]) -> Iterator[Worker]:
        """Runs a program of `benches/c` on the role's driver until the block ends, with its domain."""
        role = replace(role, name=source)
        _, environment = self.machine.command(role.program, self._scratch)
        program = self.machine.compiled(source, self._programs)
        worker = self._start(arm, role, [str(program), *arguments], environment)
        try:
            yield worker
        except Hung as error:  # Not `Hung` again, which would keep the arm out of the later cases.
            raise BenchError(f"{error}, the time limit, and was killed") from error
        finally:
            worker.discard()
            shutil.rmtree(self.domain(arm, role), ignore_errors=True)

    def verify_commands(self, arm: Arm, worker: Worker, commands: Mapping[str, int]) -> None:
        """Lets the worker exit, and checks that the library saw that many commands of each pid."""
        worker.hang_up()
        if status := worker.wait():
            raise BenchError(f"{worker.name} ended with status {status}")
        reports = self._read_reports()
        for pid, count in commands.items() if arm.preload else ():
            self._verify_report(arm, worker, reports.get(int(pid)), count)

    def domain(self, arm: Arm, role: Role) -> Path:
        return self._scratch / f"{arm.name}-{role.program.family.value}-{role.domain}"

    def part_seen(self, arm: Arm) -> float:
        """The part of the device's SMs that the arm's jobs see. The first call for a cap starts a process."""
        return self._daemon().part_seen(arm.mps) if arm.mps and arm.is_capped else 1.0

    def discard(self, ids: Iterable[WorkerId]) -> None:
        for key in ids:
            if worker := self.workers.pop(key, None):
                worker.discard()

    def retire(self, ids: Iterable[WorkerId]) -> dict[WorkerId, str]:
        """Lets the workers exit, and says which of them were not scheduled as their arm claims."""
        leaving = {key: self.workers[key] for key in ids}
        for worker in leaving.values():
            worker.hang_up()
        problems = {}
        for (arm, role), worker in leaving.items():
            try:
                if worker.used and not worker.ended_on_purpose:
                    self._verify(arm, worker)
            except (BenchError, ValueError, KeyError) as error:  # The last two mean a malformed report.
                problems[arm, role] = describe(error)
        self.discard(leaving)
        return problems

    def _start(self, arm: Arm, role: Role, command: Sequence[str], environment: dict[str, str]) -> Worker:
        environment = base_environment() | environment | self._arm_environment(arm, role)
        if arm.mps:
            environment |= self._daemon().client_environment(urgent=role.priority > 0, cap=arm.mps)
        if arm.preload:
            elsewhere = (MPS_CAP,) if role.priority > 0 else (MPS_CAP, LATENCY)
            settings = {key: value for key, value in arm.settings if key not in elsewhere}
            library = settings.pop("LD_PRELOAD", self.machine.library)
            environment |= {**settings, "LD_PRELOAD": f"{library} {environment.get('LD_PRELOAD', '')}"}
        if role.user is not None:
            environment["POCL_CACHE_DIR"] = tempfile.mkdtemp(dir=self._programs)
            self._programs.chmod(0o711)
            os.chown(environment["POCL_CACHE_DIR"], role.user, role.user)
            ids = [f"--reuid={role.user}", f"--regid={role.user}", "--clear-groups"]
            command = ["setpriv", *ids, "--inh-caps=+dac_override", "--ambient-caps=+dac_override", *command]
        return Worker(f"{arm.name}/{role.program.value}/{role.name}", command, environment, self._timeout)

    def _daemon(self) -> mps.Daemon:
        """One serves all arms."""
        self._mps = self._mps or mps.Daemon(self._scratch)
        return self._mps

    def _arm_environment(self, arm: Arm, role: Role) -> dict[str, str]:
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
        if arm.mps and not self._daemon().has_server():
            raise BenchError(f"{worker.name} ran without an MPS server")
        if arm.mps and arm.is_capped:
            self._daemon().verify_cap(arm.mps)
        if arm.preload:
            reports = self._read_reports()
            for pid in [*worker.children, worker.pid]:
                self._verify_report(arm, worker, reports.get(pid), commands=1)

    def _read_reports(self) -> dict[int, dict[str, Any]]:
        file = self._scratch / "report"
        reports = map(json.loads, file.read_text().splitlines() if file.exists() else [])
        return {report["pid"]: report for report in reports}

    def _verify_report(self, arm: Arm, worker: Worker, report: dict[str, Any] | None, commands: int) -> None:
        if not report or not report["commands"] or not report["level"]:
            raise BenchError(f"{worker.name} ran unscheduled")
        self.reports[worker.name] = report
        if report["commands"] < commands:
            raise BenchError(f"the library saw {report['commands']} of {commands} commands of {worker.name}")
        if arm.level not in (None, report["level"]):
            raise BenchError(f"{worker.name} ran at level {report['level']}")
