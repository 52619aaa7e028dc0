"""Whether cost grows faster than the work. Each trial is a new process of a C program in `benches/c`."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..arms import ALONE, LEVEL1, LEVEL2, LEVEL3, Arm
from ..case import Case, Run
from ..machine import Program
from ..pool import Role, WorkerId
from ..results import Row, Target, median
from ..worker import BenchError, Worker

Figures = dict[str, float]

SHORT_DIVISOR = 20
"""The short form's sizes are this much smaller."""
SLOT_BYTES = 256
"""The size of a slot in the table, which `sched-core/src/table/layout.rs` asserts."""


@dataclass(frozen=True, kw_only=True)
class Scale(Case):
    source: str
    """The name of the program."""
    size: int

    def worker_ids(self, arms: Sequence[Arm]) -> list[WorkerId]:
        return []

    def sized(self, run: Run) -> int:
        return self.size // SHORT_DIVISOR if run.options.short else self.size

    def started(self, run: Run, arm: Arm, *arguments: float) -> AbstractContextManager[Worker]:
        return run.pool.single_use(arm, self.roles[0], self.source, [str(each) for each in arguments])

    def answer(self, run: Run, arm: Arm, *arguments: float, allowance: float = 0) -> dict[str, Any]:
        """Runs the program to its end."""
        with self.started(run, arm, *arguments) as worker:
            answer = worker.receive(allowance)
            run.pool.verify_commands(arm, worker, answer["commands"])
        return answer

    def medians(self, run: Run, trial: Callable[[Arm], Figures], per_round: int = 1) -> dict[Arm, Figures]:
        """Each arm's median of each figure. An arm whose trials give no figures is left out."""
        count = 1 if run.options.short else per_round * run.options.rounds
        return {
            arm: {name: median([figures[name] for figures in trials]) for name in trials[0]}
            for arm, trials in run.interleave(lambda arm, _: trial(arm), count).items()
            if trials[0]
        }

    def rows(self, figures: Mapping[Arm, Figures]) -> list[Row]:
        return [self.row(arm, its) for arm, its in figures.items()]


class UserEvents(Scale):
    def measure(self, run: Run) -> list[Row]:
        count = self.sized(run)
        figures = self.medians(run, lambda arm: {"cpu_us": self.answer(run, arm, count)["cpu"] * 1e6}, 2)
        for its in figures.values():
            its |= {"cpu_ratio": its["cpu_us"] / figures[ALONE]["cpu_us"], "commands": count}
        return self.rows(figures)


@dataclass(frozen=True, kw_only=True)
class IdleQueues(Scale):
    commands: int

    def measure(self, run: Run) -> list[Row]:
        idle, commands = self.sized(run), self.commands // (SHORT_DIVISOR if run.options.short else 1)

        def trial(arm: Arm) -> Figures:
            if arm == ALONE and run.options.short:
                return {}
            few, many = (self.answer(run, arm, count, commands)["cpu"] * 1e6 for count in (0, idle))
            return {"idle": idle, "beside_none_us": few, "beside_idle_us": many, "cpu_ratio": many / few}

        return self.rows(self.medians(run, trial, 2))


@dataclass(frozen=True, kw_only=True)
class Members(Scale):
    priorities: int
    """How many different ones the processes have."""

    def play(self, run: Run, arm: Arm, count: int) -> dict[str, Any]:
        # The program keeps to the time limit itself, so that it can say how far its members got.
        seconds = 0.1 if run.options.short else 3
        limit = max(run.options.timeout, 4 * seconds)
        answer = self.answer(run, arm, count, self.priorities, seconds, limit, allowance=limit)
        if answer["killed"] or answer["joined"] < count:
            raise BenchError(
                f"{count} members ran into the time limit: {answer['joined']} joined in time,"
                f" {answer['progressing']} made progress, one waited {answer['longest_wait']:.1f} s,"
                f" and {answer['killed']} were killed after {limit:.0f} s"
            )
        return answer


class MemberCost(Members):
    def measure(self, run: Run) -> list[Row]:
        counts = (2, 20) if run.options.short else (self.size // 10, self.size)

        def trial(arm: Arm) -> Figures:
            if arm == ALONE and run.options.short:
                return {}
            few, many = (self.play(run, arm, count) for count in counts)
            return {
                f"among_{counts[0]}_us": few["cpu"] * 1e6,
                f"among_{counts[1]}_us": many["cpu"] * 1e6,
                "cpu_ratio": many["cpu"] / few["cpu"],
                "longest_wait_ms": many["longest_wait"] * 1e3,
            }

        return self.rows(self.medians(run, trial))


class MemberProgress(Members):
    def measure(self, run: Run) -> list[Row]:
        count = self.sized(run)

        def trial(arm: Arm, _: int) -> Figures:
            if arm == ALONE:
                return {}
            answer = self.play(run, arm, count)
            return {
                "members": count,
                "progressing": answer["progressing"],
                "stalled": count - answer["progressing"],
                "longest_wait_ms": answer["longest_wait"] * 1e3,
                "launches": answer["launches"],
                "cpu_us": answer["cpu"] * 1e6,
                "joining_s": answer["joining"],
            }

        trials = run.interleave(trial, 1)
        return [self.row(arm, trials[arm][0]) for arm in run.arms]


class OwnPriorities(Scale):
    """The program uses the C API, so there is no baseline without the library."""

    def measure(self, run: Run) -> list[Row]:
        counts = (2, 20) if run.options.short else (self.size // 10, self.size)

        def trial(arm: Arm) -> Figures:
            if arm == ALONE:
                return {}
            few, many = (self._play(run, arm, count) for count in counts)
            return {
                f"with_{counts[0]}_ms": few["seconds"] * 1e3,
                f"with_{counts[1]}_ms": many["seconds"] * 1e3,
                "time_ratio": many.pop("seconds") / few["seconds"],
                "cpu_ratio": many.pop("cpu") / few["cpu"],
                **many,
            }

        return self.rows(self.medians(run, trial, 2))

    def _play(self, run: Run, arm: Arm, count: int) -> Figures:
        with self.started(run, arm, count, 10) as worker:

            def next_stage() -> dict[str, Any]:
                worker.send()
                return worker.receive()

            def beyond(threads: int, slots: int) -> tuple[int, int]:
                """How many more threads and slots than these the process has."""
                tasks = Path(f"/proc/{worker.process.pid}/task").iterdir()
                return len(list(tasks)) - threads, count_slots(worker.process.pid) - slots

            worker.receive()
            usual = beyond(0, 0)
            next_stage()
            threads_unused, _ = beyond(*usual)
            ran = next_stage()
            _, slots_added = beyond(*usual)
            commands = next_stage()["commands"]
            deadline = time.monotonic() + (0.2 if run.options.short else 1)
            while max(left := beyond(*usual)) > 0 and time.monotonic() < deadline:
                time.sleep(0.05)
            run.pool.verify_commands(arm, worker, commands)
        return {
            "seconds": ran["seconds"],
            "cpu": ran["cpu"],
            "threads_at_most": ran["threads"],
            "threads_unused": threads_unused,
            "threads_left": left[0],
            "slots_added": slots_added,
            "slots_left": left[1],
        }


def count_slots(pid: int) -> int:
    """Counts by the record locks that own them, since `xsched ps` leaves out a slot that has no queue."""
    locks = (line.split() for line in Path("/proc/locks").read_text().splitlines())
    ranges = [(start, end) for *_, owner, _, start, end in locks if owner == str(pid) and end != "EOF"]
    return sum(int(end) + 1 - int(start) for start, end in ranges) // SLOT_BYTES


class LoneLaunch(Scale):
    def measure(self, run: Run) -> list[Row]:
        count = self.sized(run)
        figures = self.medians(run, lambda arm: {"ns": self.answer(run, arm, count)["cpu"] * 1e9}, 5)
        alone = figures[ALONE]["ns"]
        for its in figures.values():
            its |= {"added_ns": its["ns"] - alone, "cpu_ratio": its["ns"] / alone}
        return self.rows(figures)


ON_POCL = (Role(Program.POCL, "scale"),)
ON_STANDIN = (Role(Program.STANDIN, "scale"),)
PRIORITIES = {"equal": 1, "ranked": 3}

SCALE_CASES: list[Case] = [
    *(
        UserEvents(
            name=f"scale-events-{size}",
            summary=f"PoCL: {size:,} commands out of order, each behind its own user event, over no preload",
            roles=ON_POCL,
            arms=(LEVEL2,),
            source="user_events",
            size=size,
            targets=(Target("cpu_ratio", "<=", 3),),
        )
        for size in (5000, 50_000)
    ),
    *(
        IdleQueues(
            name=f"scale-idle-{api}",
            summary=f"{driver}: a command beside 4,000 idle queues, over one beside none",
            roles=roles,
            arms=(arm,),
            source=f"idle_{api}",
            size=4000,
            commands=commands,
            targets=(Target("cpu_ratio", "<=", 1.5),),
        )
        for api, driver, roles, arm, commands in (
            ("opencl", "PoCL", ON_POCL, LEVEL2, 2000),
            ("cuda", "stand-in driver", ON_STANDIN, LEVEL3, 1_000_000),
        )
    ),
    *(
        MemberCost(
            name=f"scale-members-{kind}",
            summary=f"stand-in driver: a launch among 200 mostly sleeping processes, {kind}, over among 20",
            roles=ON_STANDIN,
            arms=(LEVEL3,),
            source="members",
            size=200,
            priorities=priorities,
            targets=(Target("cpu_ratio", "<=", 3),),
        )
        for kind, priorities in PRIORITIES.items()
    ),
    *(
        MemberProgress(
            name=f"scale-thousand-{kind}",
            summary=f"stand-in driver: how many of 1,000 mostly sleeping processes, {kind}, make progress",
            roles=ON_STANDIN,
            arms=(LEVEL3,),
            source="members",
            size=1000,
            priorities=priorities,
            targets=(Target("stalled", "<=", 0),),
        )
        for kind, priorities in PRIORITIES.items()
    ),
    OwnPriorities(
        name="scale-priorities",
        summary="a custom device: 150 queues with priorities of their own, over 15",
        roles=ON_STANDIN,
        arms=(LEVEL1,),
        source="priorities",
        size=150,
        targets=(
            Target("time_ratio", "<=", 15),
            *(Target(figure, "<=", 0) for figure in ("threads_unused", "threads_left", "slots_left")),
        ),
    ),
    LoneLaunch(
        name="scale-launch",
        summary="stand-in driver: added to a launch with no rival, from C that finds the driver by dlsym",
        roles=ON_STANDIN,
        arms=(LEVEL3,),
        source="launches",
        size=2_000_000,
        targets=(Target("added_ns", "<", 50),),
    ),
]
