"""Background jobs that divide a device by their shares, or keep below a cap.

A job's device time is its rate over its own rate alone, so long kernels and short ones compare.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from .. import stats
from ..arms import ALONE, Arm
from ..case import Case, Run
from ..load import POLICY_DELAY, Job, prepare, run_alone, watch
from ..results import Row
from ..stats import Progress, Window
from ..worker import Worker, Workload, start, start_each, stop

Span = tuple[Progress, Window]


def run_together(
    workers: Sequence[Worker], step: Workload, job: Job, seconds: float, delay: float = 0
) -> list[Span]:
    start(workers, step, job.depth)
    time.sleep(delay)
    window = watch(seconds)
    return [(progress, window) for progress in stop(workers)]


def each_rate(spans: Sequence[Span]) -> list[float]:
    return [stats.rate([span]) for span in spans]


@dataclass(frozen=True, kw_only=True)
class Shares(Case):
    """Each role runs its job without pause."""

    jobs: tuple[Job, ...]
    shares: tuple[int, ...]
    seconds: float

    def measure(self, run: Run) -> list[Row]:
        kinds = list(dict.fromkeys(self.jobs))
        roles = {
            kind: [r for r, job in zip(self.roles, self.jobs, strict=True) if job == kind] for kind in kinds
        }
        steps = dict(zip(kinds, prepare(run, *((roles[kind], kind.step) for kind in kinds)), strict=True))

        def trial(arm: Arm, _: int) -> list[Span]:
            if arm == ALONE:
                return [
                    run_alone(run.worker(arm, roles[k][0]), steps[k], k.depth, run.options) for k in kinds
                ]
            workers = [run.worker(arm, role) for role in self.roles]
            start_each(workers, [(steps[job], job.depth) for job in self.jobs])
            time.sleep(POLICY_DELAY)
            window = watch(run.seconds(arm, self.seconds))
            return [(progress, window) for progress in stop(workers)]

        rates = {
            arm: [stats.rate(spans) for spans in zip(*trials, strict=True)]
            for arm, trials in run.interleave(trial, run.options.rounds).items()
        }
        alone = dict(zip(kinds, rates[ALONE], strict=True))
        return [
            self._compare(arm, [rate / alone[job] for job, rate in zip(self.jobs, rates[arm], strict=True)])
            for arm in run.arms
        ]

    def _compare(self, arm: Arm, times: list[float]) -> Row:
        got = {share: 100 * part / sum(times) for share, part in zip(self.shares, times, strict=True)}
        figures = {f"got_of_{share}": percent for share, percent in got.items()}
        error = max(abs(percent - share) for share, percent in got.items())
        return self.row(arm, {**figures, "error_points": error, "throughput": sum(times)})


@dataclass(frozen=True, kw_only=True)
class Crowd(Case):
    """All roles but the last are one job, or one user's jobs, and are to get half of the device's time."""

    job: Job
    is_one_job: bool
    """A job's rate alone is that of all its workers at once, which lose time to switches among themselves."""
    seconds: float = 3

    def measure(self, run: Run) -> list[Row]:
        (step,) = prepare(run, (self.roles, self.job.step))

        def trial(arm: Arm, _: int) -> list[float]:
            """The rates of the crowd and of the last role."""
            workers = [run.worker(arm, role) for role in self.roles]
            if arm == ALONE:
                parties = [workers[:-1] if self.is_one_job else workers[:1], workers[-1:]]
                return [
                    sum(each_rate(run_together(it, step, self.job, run.seconds(arm, 2)))) for it in parties
                ]
            each = each_rate(
                run_together(workers, step, self.job, run.seconds(arm, self.seconds), POLICY_DELAY)
            )
            return [sum(each[:-1]), each[-1]]

        trials = run.interleave(trial, run.options.rounds)
        totals = {arm: [sum(party) for party in zip(*rounds, strict=True)] for arm, rounds in trials.items()}

        def figures(arm: Arm) -> dict[str, float]:
            times = [rate / alone for rate, alone in zip(totals[arm], totals[ALONE], strict=True)]
            return {
                "crowd_percent": 100 * times[0] / sum(times),
                "error_points": abs(100 * times[0] / sum(times) - 50),
                "percent_of_work": 100 * totals[arm][0] / sum(totals[arm]),
                "throughput": sum(times),
            }

        return [self.row(arm, figures(arm)) for arm in run.arms]


@dataclass(frozen=True, kw_only=True)
class Lending(Case):
    """The first role goes idle but stays in the domain. The second is measured from that moment."""

    job: Job
    seconds: float = 1.5

    def measure(self, run: Run) -> list[Row]:
        (step,) = prepare(run, (self.roles, self.job.step))

        def trial(arm: Arm, _: int) -> Span:
            lender, borrower = (run.worker(arm, role) for role in self.roles)
            if arm == ALONE:
                return run_alone(borrower, step, self.job.depth, run.options)
            start([lender, borrower], step, self.job.depth)
            time.sleep(POLICY_DELAY)
            stop([lender])
            window = watch(run.seconds(arm, self.seconds))
            return stop([borrower])[0], window

        rates = {arm: stats.rate(spans) for arm, spans in run.interleave(trial, run.options.rounds).items()}
        return [
            self.row(arm, {"steps_per_s": rate, "of_alone": rate / rates[ALONE]})
            for arm, rate in rates.items()
        ]


@dataclass(frozen=True, kw_only=True)
class Cap(Case):
    """One capped job on an idle device, measured from its first steps. Each role is a worker of it."""

    job: Job
    cap: int
    seconds: float = 3.5
    over: float = 2
    """The cap must hold over every stretch of this many seconds."""

    def measure(self, run: Run) -> list[Row]:
        (step,) = prepare(run, (self.roles, self.job.step))

        def trial(arm: Arm, _: int) -> list[Span]:
            workers = [run.worker(arm, role) for role in self.roles]
            return run_together(
                workers, step, self.job, run.seconds(arm, 2 if arm == ALONE else self.seconds)
            )

        def rate(arm: Arm) -> float:
            return sum(stats.rate(spans) for spans in zip(*trials[arm], strict=True))

        trials = run.interleave(trial, run.options.rounds)
        alone = rate(ALONE)

        def figures(arm: Arm) -> dict[str, float]:
            percents = [
                100 * sum(stats.rate([(progress, stretch)]) for progress, _ in spans) / alone
                for spans in trials[arm]
                for stretch in spans[0][1].stretches(run.seconds(arm, self.over))
            ]
            return {
                "percent": 100 * rate(arm) / alone,
                "lowest": min(percents),
                "highest": max(percents),
                "error_points": max(abs(percent - self.cap) for percent in percents),
            }

        return [self.row(arm, figures(arm)) for arm in run.arms]
