"""Cases about memory, in which each arm has the card to itself."""

import json
import subprocess
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..arms import ALONE, Arm
from ..card import Outsider
from ..case import Case, Run
from ..machine import base_environment
from ..pool import Role, WorkerId
from ..results import Row
from ..worker import SLOW_COMMAND, BenchError, Hung, Worker, Workload
from .scale import Figures


def load(worker: Worker, workload: Workload) -> None:
    """Builds the workload unless it is there, and lets it rest."""
    worker.send(op="load", workload=workload)
    worker.receive(SLOW_COMMAND)


def ask(worker: Worker, workload: Workload, pause: float = 0) -> float:
    """The seconds of one request, by the worker's clock."""
    return worker.serve(workload, [pause], 0).latencies[0]


class Scene:
    """One arm's workers, in the order of the case's roles, and the card."""

    def __init__(self, run: Run, arm: Arm, roles: Sequence[Role], card: Outsider) -> None:
        self.arm, self.card, self.options = arm, card, run.options
        self.workers = [run.worker(arm, role) for role in roles]
        self._run, self._domains = run, [run.pool.domain(arm, role) for role in roles]

    def xsched(self, worker: Worker, *words: str) -> str:
        """Runs the command in the worker's domain."""
        domain = str(self._domains[self.workers.index(worker)])
        try:
            done = subprocess.run(
                [str(self._run.pool.machine.xsched), *words],
                env=base_environment() | {"XSCHED_DOMAIN": domain},
                capture_output=True,
                text=True,
                timeout=self.options.timeout,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise Hung(f"xsched {words[0]} did not return in {error.timeout:.0f} s") from error
        if done.returncode:
            raise BenchError(f"xsched {words[0]} failed: {done.stderr.strip()}")
        return done.stdout

    def unit(self, worker: Worker) -> dict[str, Any]:
        units = json.loads(self.xsched(worker, "ps", "--json"))
        (unit,) = (unit for unit in units if unit["pid"] == worker.pid)
        return dict(unit)

    def moved_out(self, worker: Worker) -> int:
        """The bytes that have left the card so far. Without any, the case has not measured what it claims."""
        if not (moved := self.unit(worker)["swapped_out_bytes_total"]):
            raise BenchError(f"{worker.name} was never moved")
        return int(moved)


@dataclass(frozen=True, kw_only=True)
class Exclusive(Case):
    """Each arm has new workers in each run, so that a first time is one."""

    room: int | None = None

    @abstractmethod
    def play(self, scene: Scene) -> Figures: ...

    def baseline(self, card: Outsider) -> Figures:
        return {}

    def compare(self, figures: dict[Arm, Figures]) -> None:
        """Adds the figures that take more than one arm."""

    def worker_ids(self, arms: Sequence[Arm]) -> list[WorkerId]:
        return [(arm, role) for arm in arms for role in self.roles]

    def measure(self, run: Run) -> list[Row]:
        figures = {arm: its for arm, (its,) in run.interleave(lambda arm, _: self.trial(run, arm), 1).items()}
        self.compare(figures)
        rows = [self.row(arm, its) for arm, its in figures.items() if its]
        for row in rows:  # A target that takes the peer has no figure without it.
            row.targets = [target for target in row.targets if target.figure in row.figures]
        return rows

    def trial(self, run: Run, arm: Arm) -> Figures:
        with Outsider() as card:
            if arm == ALONE:
                return self.baseline(card)
            if self.room:
                card.leave(self.room)
            figures = self.play(Scene(run, arm, self.roles, card))
        if not arm.preload:
            run.pool.discard(self.worker_ids([arm]))  # A process that is checkpointed cannot exit.
        elif problems := run.pool.retire(self.worker_ids([arm])):
            raise BenchError("; ".join(problems.values()))
        return figures
