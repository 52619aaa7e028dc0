"""What `xsched top` and `xsched trace` cost a program."""

import time
from dataclasses import dataclass

from .. import stats
from ..arms import ALONE, Arm
from ..case import Case, Run
from ..load import Kernels, Traffic, prepare, run_alone
from ..pool import Role
from ..results import Row
from ..stats import Progress, Requests, Window
from ..views import VIEWS, View

UNWATCHED = "unwatched"


@dataclass
class Trial:
    job: tuple[Progress, Window]
    requests: Requests
    cpu_percent: float = 0
    """The view's own use of a core."""


@dataclass(frozen=True, kw_only=True)
class Watching(Case):
    """The program has no rival, so the library tracks its work only while a view is open.

    Tracking goes on for seconds after a view has ended, so the first role is never watched and the second is.
    """

    work: Kernels
    """Both a job's step and a request."""
    depth: int = 4

    def measure(self, run: Run) -> list[Row]:
        unwatched, watched = self.roles
        (work,) = prepare(run, (self.roles, self.work))
        traffic = Traffic(run.worker(ALONE, unwatched), work, run.options)

        def use(arm: Arm, role: Role, round_index: int) -> Trial:
            worker = run.worker(arm, role)
            return Trial(run_alone(worker, work, self.depth, run.options), traffic.serve(worker, round_index))

        def under(name: str, arm: Arm, round_index: int) -> Trial:
            if name == UNWATCHED:
                return use(arm, unwatched, round_index)
            pid = run.worker(arm, watched).process.pid
            with View.of(pid, run.pool.machine.xsched, name, run.pool.domain(arm, watched)) as view:
                began, cpu_before = time.monotonic(), view.cpu_seconds()
                trial = use(arm, watched, round_index)
                trial.cpu_percent = 100 * (view.cpu_seconds() - cpu_before) / (time.monotonic() - began)
            return trial

        def one_round(arm: Arm, index: int) -> dict[str, Trial]:
            names = [UNWATCHED, *VIEWS][:: -1 if index % 2 else 1]
            return {} if arm == ALONE else {name: under(name, arm, index) for name in names}

        rounds = run.interleave(one_round, run.options.rounds)
        return [self.row(arm, compare(rounds[arm])) for arm in rounds if arm != ALONE]


def compare(rounds: list[dict[str, Trial]]) -> dict[str, float]:
    def rate(name: str) -> float:
        return stats.rate([trials[name].job for trials in rounds])

    def p50(name: str) -> float:
        return stats.percentile(stats.latencies(trials[name].requests for trials in rounds), 50)

    figures = {}
    for name in VIEWS:
        figures[f"{name}_slowdown"] = rate(UNWATCHED) / rate(name)
        figures[f"{name}_p50_ratio"] = p50(name) / p50(UNWATCHED)
        figures[f"{name}_cpu_percent"] = sum(trials[name].cpu_percent for trials in rounds) / len(rounds)
    return figures
