"""Three priorities at once: two servers and a background job."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from .. import stats
from ..arms import ALONE, Arm
from ..case import Run
from ..load import LEAD_IN, Traffic, prepare
from ..results import Row
from ..stats import Requests
from ..worker import Workload
from .contention import Contention, Serve, compare


@dataclass(frozen=True, kw_only=True)
class BothServed(Requests):
    middle: Requests


@dataclass(frozen=True, kw_only=True)
class IdleTop(Contention):
    """The last role has a higher priority than the measured one. It has used the device, and is now idle."""

    top_request: Workload

    def set_up(self, run: Run) -> tuple[Serve, Workload]:
        prepare(run, (self.roles[-1:], self.timed(run, self.top_request)))
        return super().set_up(run)


@dataclass(frozen=True, kw_only=True)
class BusyMiddle(Contention):
    """The last role has a priority between the measured one's and the job's, and also makes requests."""

    middle_request: Workload

    def set_up(self, run: Run) -> tuple[Serve, Workload]:
        top, middle = self.roles[0], self.roles[-1]
        request, its_request, step = prepare(
            run,
            ([top], self.timed(run, self.request)),
            ([middle], self.timed(run, self.middle_request)),
            (self.jobs, self.step),
        )
        upper, lower = Traffic.shared(run, top, request), Traffic.shared(run, middle, its_request)

        def serve(arm: Arm, index: int) -> Requests:
            if arm == ALONE:
                requests = upper.serve_in(run, arm, top, index)
                return BothServed(**vars(requests), middle=lower.serve_in(run, arm, middle, index))
            # Both go on for the same time, however much slower either is than alone.
            seconds = min(upper.seconds(index), run.allowance(arm))
            worker = run.worker(arm, middle)
            worker.send(op="serve", workload=its_request, pauses=lower.pauses * 2, limit=LEAD_IN + seconds)
            requests = upper.serve(run.worker(arm, top), index, seconds)
            return BothServed(**vars(requests), middle=Requests(**worker.receive(seconds)))

        return serve, step

    def judge(self, row: Row, rounds: Sequence[Requests], alone: Sequence[Requests]) -> float:
        busy = super().judge(row, rounds, alone)
        ours, its_alone = ([r.middle for r in each if isinstance(r, BothServed)] for each in (rounds, alone))
        latencies, baseline = stats.latencies(ours), stats.latencies(its_alone)
        figures = {"requests": len(latencies), **compare(latencies, baseline)}
        row.figures |= {f"middle_{name}": value for name, value in figures.items()}
        part = len(latencies) * statistics.fmean(baseline) / sum(requests.seconds for requests in ours)
        return busy + part * sum(requests.seconds for requests in rounds)
