"""The two kinds of load: requests with pauses between them, and a job that never pauses."""

import math
import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from .arms import ALONE, Arm
from .case import TIME_CAP, Options, Run
from .pool import Role
from .stats import Progress, Requests, Window
from .worker import TIMEOUT, Worker, Workload, start, stop

SHORTEST_MEAN_PAUSE = 0.002
LEAD_IN = 0.1
"""Seconds for which a round makes requests before it measures them."""
POLICY_DELAY = 0.3
"""Seconds that a policy gets to notice who is busy, before it is measured."""


@dataclass(frozen=True)
class Kernels:
    """A workload of the Rust worker: `count` kernels that take `seconds` together."""

    count: int
    seconds: float


@dataclass(frozen=True)
class Job:
    step: Kernels
    depth: int
    """Steps kept in flight. With none, the job waits for each step before it submits the next."""


EMPTY_KERNEL: Workload = {"kernels": 1, "rounds": 0}


def typical_latency(worker: Worker, workload: Workload) -> float:
    return statistics.median(worker.serve(workload, [0.0] * 9, TIMEOUT).latencies)


def calibrated(worker: Worker, work: Workload | Kernels) -> Workload:
    """Sizes kernels to this device, once for all arms."""
    if not isinstance(work, Kernels):
        return work
    rounds = 64
    for _ in range(10):
        factor = work.seconds / typical_latency(worker, {"kernels": work.count, "rounds": rounds})
        rounds = max(1, round(rounds * factor))
        if abs(factor - 1) < 0.05:
            break
    return {"kernels": work.count, "rounds": rounds}


def prepare(run: Run, *parts: tuple[Sequence[Role], Workload | Kernels]) -> list[Workload]:
    """Loads each workload into the workers of its roles, in every arm."""
    # No worker may still be starting while kernels are sized.
    run.load({role: EMPTY_KERNEL for roles, work in parts if isinstance(work, Kernels) for role in roles})
    workloads = [calibrated(run.worker(ALONE, roles[0]), work) for roles, work in parts]
    run.load({role: loaded for (roles, _), loaded in zip(parts, workloads, strict=True) for role in roles})
    return workloads


class Traffic:
    """Requests that keep the device busy a third of the time, with the same pauses in every arm."""

    def __init__(self, baseline: Worker, workload: Workload, options: Options) -> None:
        self.workload = workload
        self._latency = typical_latency(baseline, workload)
        mean = max(2 * self._latency, SHORTEST_MEAN_PAUSE)
        fitting = math.ceil(options.seconds / (mean + self._latency)) if options.seconds else options.requests
        count = max(options.rounds, min(options.requests, fitting))
        draw = random.Random(options.seed)
        self.pauses = [round(mean * draw.uniform(0.5, 1.5), 6) for _ in range(count)]
        self._rounds = options.rounds

    @classmethod
    def shared(cls, run: Run, role: Role, workload: Workload) -> "Traffic":
        """The same for all cases of a run with this request, so that they can share its baseline."""
        return run.once(
            ("traffic", role, workload), lambda: cls(run.worker(ALONE, role), workload, run.options)
        )

    def seconds(self, round_index: int) -> float:
        """What a round takes alone."""
        return sum(pause + self._latency for pause in self.pauses[round_index :: self._rounds])

    def serve(self, worker: Worker, round_index: int, limit: float = math.inf) -> Requests:
        pauses = self.pauses[round_index :: self._rounds]
        worker.serve(self.workload, pauses, LEAD_IN)
        return worker.serve(self.workload, pauses, min(limit, 1 + TIME_CAP * self.seconds(round_index)))

    def serve_in(self, run: Run, arm: Arm, role: Role, round_index: int) -> Requests:
        """Like `serve`, for `shared` traffic: the baseline's requests are made once for all cases."""

        def serve() -> Requests:
            return self.serve(run.worker(arm, role), round_index, run.allowance(arm))

        return run.once(("requests", role, self.workload, round_index), serve) if arm == ALONE else serve()


def watch(seconds: float) -> Window:
    began = time.monotonic()
    time.sleep(seconds)
    return Window(began, time.monotonic())


def run_alone(worker: Worker, workload: Workload, depth: int, options: Options) -> tuple[Progress, Window]:
    start([worker], workload, depth)
    window = watch(0.3 if options.short else 1)
    return stop([worker])[0], window
