"""Jobs that arrive by the clock, beside background jobs."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .. import stats
from ..arms import ALONE, NONE, Arm
from ..case import Case, Run
from ..load import POLICY_DELAY, Job, Kernels, prepare, run_alone, typical_latency
from ..results import Row
from ..stats import Progress, Window
from ..worker import Workload, start, stop


@dataclass(frozen=True)
class Task:
    """Its work arrives once a period, and is due when the next arrives."""

    period: float
    work: Kernels


@dataclass(frozen=True)
class Trial:
    arrivals: list[int]
    latencies: list[list[float]]
    """A list for each task. Work that was overdue before it could be submitted has no entry."""
    background: list[tuple[Progress, Window]]


@dataclass(frozen=True, kw_only=True)
class Periodic(Case):
    """The first roles run the tasks, and the rest the background job."""

    tasks: tuple[Task, ...]
    job: Job
    seconds: float

    def play(self, run: Run) -> tuple[dict[Arm, list[Trial]], list[float]]:
        """Gives each arm's trials, and what each task's work takes alone."""
        servers, jobs = self.roles[: len(self.tasks)], self.roles[len(self.tasks) :]
        parts = (([role], task.work) for role, task in zip(servers, self.tasks, strict=True))
        step, *works = prepare(run, (jobs, self.job.step), *parts)
        alone = [typical_latency(run.worker(ALONE, role), w) for role, w in zip(servers, works, strict=True)]

        def trial(arm: Arm, _: int) -> Trial:
            workers = [run.worker(arm, role) for role in jobs]
            if arm == ALONE:
                return Trial([], [], [run_alone(workers[0], step, self.job.depth, run.options)])
            start(workers, step, self.job.depth)
            began = time.monotonic() + POLICY_DELAY
            window = Window(began, began + run.seconds(arm, self.seconds))
            arrivals, latencies = self._serve(run, arm, works, window)
            return Trial(arrivals, latencies, [(progress, window) for progress in stop(workers)])

        return run.interleave(trial, run.options.rounds), alone

    def _serve(
        self, run: Run, arm: Arm, works: Sequence[Workload], window: Window
    ) -> tuple[list[int], list[list[float]]]:
        """The tasks' first arrivals coincide, which is the worst case."""
        workers = [run.worker(arm, role) for role in self.roles[: len(self.tasks)]]
        arrivals = [max(1, round(window.seconds / task.period)) for task in self.tasks]
        for worker, work, task, count in zip(workers, works, self.tasks, arrivals, strict=True):
            worker.send(op="repeat", workload=work, start=window.start, period=task.period, count=count)
        latencies = [worker.receive(POLICY_DELAY + window.seconds)["latencies"] for worker in workers]
        time.sleep(max(0, window.end - time.monotonic()))
        return arrivals, latencies


def background(trials: Mapping[Arm, list[Trial]], arm: Arm) -> float:
    """The background jobs' rate together, over one's alone."""
    rates = (
        sum(stats.rate(spans) for spans in zip(*(trial.background for trial in trials[which]), strict=True))
        for which in (arm, ALONE)
    )
    return next(rates) / next(rates)


@dataclass(frozen=True, kw_only=True)
class Deadlines(Periodic):
    def measure(self, run: Run) -> list[Row]:
        trials, alone = self.play(run)
        load = sum(seconds / task.period for seconds, task in zip(alone, self.tasks, strict=True))
        return [
            self.row(arm, {"load": load, **self._misses(trials[arm]), "background": background(trials, arm)})
            for arm in run.arms
        ]

    def _misses(self, trials: list[Trial]) -> dict[str, float]:
        each, all_arrivals, all_misses = {}, 0, 0
        for index, task in enumerate(self.tasks):
            arrivals = sum(trial.arrivals[index] for trial in trials)
            in_time = sum(latency <= task.period for trial in trials for latency in trial.latencies[index])
            each[f"missed_{task.period * 1e3:.0f}ms"] = 100 * (arrivals - in_time) / arrivals
            all_arrivals += arrivals
            all_misses += arrivals - in_time
        return {"arrivals": all_arrivals, **each, "missed_percent": 100 * all_misses / all_arrivals}


@dataclass(frozen=True, kw_only=True)
class Interactive(Periodic):
    """One task, whose latency is compared with that under no scheduler."""

    def measure(self, run: Run) -> list[Row]:
        if NONE not in run.arms:
            run.arms.insert(0, NONE)
        trials, (alone,) = self.play(run)
        latencies = {
            arm: [value for trial in trials[arm] for value in trial.latencies[0]] for arm in run.arms
        }
        p50 = {arm: stats.percentile(values, 50) for arm, values in latencies.items()}
        return [
            self.row(
                arm,
                {
                    "requests": len(latencies[arm]),
                    "p50_ms": p50[arm] * 1e3,
                    "p50_ratio": p50[arm] / alone,
                    "p50_of_none": p50[arm] / p50[NONE],
                    "background": background(trials, arm),
                },
                latencies[arm],
            )
            for arm in run.arms
        ]
