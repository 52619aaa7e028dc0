"""Jobs that are told to end beneath a server that never rests."""

import signal
import time
from dataclasses import dataclass

from .. import stats
from ..arms import ALONE, Arm
from ..case import Case, Run
from ..load import POLICY_DELAY, Kernels, prepare, run_alone, watch
from ..results import Row
from ..worker import start, stop

DEPTH = 8
STARVING = 1.5
"""Seconds for which the server has the device to itself first."""


@dataclass(frozen=True, kw_only=True)
class Grace(Case):
    """The roles are the server and the jobs, which live on after the signal."""

    step: Kernels

    def measure(self, run: Run) -> list[Row]:
        (step,) = prepare(run, (self.roles, self.step))
        alone = stats.rate([run_alone(run.worker(ALONE, self.roles[0]), step, DEPTH, run.options)])

        def trial(arm: Arm, _: int) -> dict[str, float]:
            if arm == ALONE:
                return {}
            server, *jobs = (run.worker(arm, role) for role in self.roles)
            start(jobs, step, DEPTH)
            start([server], step, DEPTH)
            time.sleep(STARVING)
            for job in jobs:
                job.process.send_signal(signal.SIGTERM)
            time.sleep(POLICY_DELAY)
            window = watch(run.seconds(arm, 3))
            served, *rates = (stats.rate([(done, window)]) / alone for done in stop([server, *jobs]))
            return {"server": served, "jobs": sum(rates), "slowest_job": min(rates)}

        trials = run.interleave(trial, 1)
        return [self.row(arm, trials[arm][0]) for arm in run.arms]
