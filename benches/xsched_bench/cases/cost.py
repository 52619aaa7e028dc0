"""What the library costs its host process: per launch, in memory, and in its own threads."""

import re
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from ..arms import ALONE, Arm
from ..case import Case, Options, Run
from ..load import Kernels, prepare
from ..results import Row
from ..worker import SLOW_COMMAND, BenchError, Worker, Workload, start, stop


def launch(
    worker: Worker, measure: str, launches: int, threads: int = 1, default_stream: bool = False
) -> float:
    """The total of `measure` over that many launches, which the threads share."""
    worker.send(measure=measure, launches=launches // threads, threads=threads, default_stream=default_stream)
    return float(worker.receive(SLOW_COMMAND)["total"])


def resident_mib(worker: Worker) -> float:
    rollup = Path(f"/proc/{worker.process.pid}/smaps_rollup").read_text()
    return int(re.findall(r"Rss:\s+(\d+) kB", rollup)[0]) / 1024


def library_cpu_percent(worker: Worker, options: Options) -> float:
    """The part of a core that the library's own threads use over the next seconds."""

    def nanoseconds() -> int:
        tasks = Path(f"/proc/{worker.process.pid}/task").iterdir()
        ours = [task for task in tasks if (task / "comm").read_text().startswith("xsched")]
        if not ours:
            raise BenchError(f"{worker.name} has no thread of the library")
        return sum(int((task / "schedstat").read_text().split()[0]) for task in ours)

    time.sleep(0.5)  # Lets the library notice that the process is idle or held.
    seconds = 0.5 if options.short else 3
    before = nanoseconds()
    time.sleep(seconds)
    return (nanoseconds() - before) / (seconds * 1e9) * 100


@dataclass(frozen=True, kw_only=True)
class LaunchCost(Case):
    threads: int
    default_stream: bool

    def measure(self, run: Run) -> list[Row]:
        launches = 40_000 if run.options.short else 1_000_000

        def medians(measure: str, rounds: int) -> dict[Arm, float]:
            def trial(arm: Arm, _: int) -> float:
                return launch(
                    run.worker(arm, self.roles[0]), measure, launches, self.threads, self.default_stream
                )

            return {arm: statistics.median(totals) for arm, totals in run.interleave(trial, rounds).items()}

        times = medians("nanoseconds", 3 * run.options.rounds)
        counts = {measure: medians(measure, 1) for measure in ("allocations", "system_calls")}
        return [
            self.row(
                arm,
                {
                    "launches": launches,
                    "ns": times[arm] / launches,
                    "added_ns": (times[arm] - times[ALONE]) / launches,
                    **{f"added_{name}": round(count[arm] - count[ALONE]) for name, count in counts.items()},
                },
            )
            for arm in [ALONE, *run.arms]
        ]


@dataclass(frozen=True, kw_only=True)
class Footprint(Case):
    def measure(self, run: Run) -> list[Row]:
        commands = 100_000 if run.options.short else 10_000_000

        def trial(arm: Arm, _: int) -> dict[str, float]:
            worker = run.worker(arm, self.roles[0])
            launch(worker, "nanoseconds", commands // 100)
            before = resident_mib(worker)
            launch(worker, "nanoseconds", commands)
            after = resident_mib(worker)
            idle = {"idle_cpu_percent": library_cpu_percent(worker, run.options)} if arm.preload else {}
            return {"commands": commands, "rss_mib": after, "growth_mib": after - before, **idle}

        figures = {arm: trials[0] for arm, trials in run.interleave(trial, 1).items()}
        return [
            self.row(arm, {**figures[arm], "added_mib": figures[arm]["rss_mib"] - figures[ALONE]["rss_mib"]})
            for arm in figures
        ]


@dataclass(frozen=True, kw_only=True)
class WaitingCost(Case):
    """The library's cost in a process that is first idle and then held, beneath one that never pauses."""

    step: Workload | Kernels

    def measure(self, run: Run) -> list[Row]:
        (step,) = prepare(run, (self.roles, self.step))

        def trial(arm: Arm, _: int) -> dict[str, float]:
            if arm == ALONE:
                return {}
            higher, lower = (run.worker(arm, role) for role in self.roles)
            start([higher], step, depth=4)
            idle = library_cpu_percent(lower, run.options)
            lower.send(op="start", workload=step, depth=4)
            held = library_cpu_percent(lower, run.options)
            stop([higher])
            lower.receive()
            stop([lower])
            return {"idle_cpu_percent": idle, "held_cpu_percent": held}

        trials = run.interleave(trial, 1)
        return [self.row(arm, trials[arm][0]) for arm in run.arms]
