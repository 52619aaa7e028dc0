"""Runs a plan of cases over one pool of workers."""

import contextlib
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .arms import ALONE, NONE, Arm
from .case import Case, Options, Repeat, Run
from .clocks import Clocks
from .machine import Machine
from .pool import Pool
from .results import Row
from .worker import BenchError

Plan = Sequence[tuple[Case, Sequence[Arm]]]


@dataclass
class Outcome:
    rows: list[Row] = field(default_factory=list)
    reports: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What each worker under the preload wrote to `XSCHED_REPORT`."""

    @property
    def failed(self) -> bool:
        return any(row.problem for row in self.rows)


def measure(case: Case, arms: Sequence[Arm], pool: Pool, repeats: Sequence[Repeat]) -> list[Row]:
    """All runs of a case, with the same workers. An arm whose workers failed sits out the later ones."""
    by_arm: dict[str, list[Row]] = {}
    for repeat in repeats:
        pool.discard([key for key, worker in pool.workers.items() if worker.ended_on_purpose])
        rows = Run(case, arms, pool, repeat).rows()
        for row in rows:
            by_arm.setdefault(row.arm, []).append(row)
        failed = {row.arm for row in rows if not row.figures}
        arms = [arm for arm in arms if not failed & {arm.name, ALONE.name}]
    return [Row.of_runs(rows) for rows in by_arm.values()]


def execute(
    plan: Plan, machine: Machine, options: Options, show: Callable[[Case, Outcome], None] = lambda *_: None
) -> Outcome:
    """Calls `show` after each case. A row can still fail later, when its workers exit and report."""
    clocks = Clocks()
    repeats = [Repeat(n, replace(options, seed=options.seed + n), clocks) for n in range(options.runs)]
    sampling = clocks.sampling() if machine.gpu and options.clocks else contextlib.nullcontext()
    with Pool.open(machine, options.timeout) as pool, sampling:
        outcome = Outcome(reports=pool.reports)
        # Python workers start now, so that their slow imports overlap. Others would only take GPU memory.
        for case, arms in plan:
            for arm, role in case.worker_ids(arms):
                if role.program.is_python:
                    with contextlib.suppress(BenchError):  # Its case will report it.
                        pool.worker(arm, role)

        for index, (case, arms) in enumerate(plan):
            outcome.rows += measure(case, arms, pool, repeats)
            show(case, outcome)
            needed = {key for later, its_arms in plan[index + 1 :] for key in later.worker_ids(its_arms)}
            problems = pool.retire([key for key in pool.workers if key not in needed])
            for (arm, role), problem in problems.items():
                users = {earlier.name for earlier, _ in plan if role in earlier.roles}
                for row in outcome.rows:
                    if row.case in users and (arm == NONE or arm.name == row.arm):
                        row.problem = row.problem or problem
    return outcome


def exit_on_termination() -> None:
    """Turns SIGTERM and SIGHUP into an exit, so that workers and the MPS daemon are shut down."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
