"""Two processes that wait for each other, beneath a leader that is idle."""

from dataclasses import dataclass

from ..arms import ALONE, LEVELS, NONE, Arm
from ..case import Case, Run
from ..cast import KEPT_INSIDE
from ..load import LEAD_IN
from ..machine import Program
from ..results import Row, Target
from ..worker import Workload
from .frameworks import rivals
from .neighbours import scene_seconds

STEPS_A_SECOND_AT_MOST = 20_000


@dataclass(frozen=True, kw_only=True)
class Pipeline(Case):
    """The roles are the leader, which uses the device once, and the producer, which starts the consumer."""

    once: Workload
    step: Workload

    def has_targets(self, arm: Arm) -> bool:
        return arm.preload

    def measure(self, run: Run) -> list[Row]:
        if NONE not in run.arms:
            run.arms.insert(0, NONE)
        leader, producer = self.roles
        run.load({leader: self.once, producer: self.step})
        seconds = scene_seconds(run.options)
        no_pauses = [0] * round(STEPS_A_SECOND_AT_MOST * max(seconds, LEAD_IN))

        def trial(arm: Arm, _: int) -> dict[str, float]:
            if arm == ALONE:
                return {}
            worker = run.worker(arm, producer)
            worker.send(op="children")
            worker.children = worker.receive()["pids"]
            worker.serve(self.step, no_pauses, LEAD_IN)
            steps = worker.serve(self.step, no_pauses, seconds)
            return {
                "steps_a_second": len(steps.latencies) / steps.seconds,
                "longest_ms": max(steps.latencies) * 1e3,
            }

        figures = {arm: trials[0] for arm, trials in run.interleave(trial, 1).items()}
        none = figures[NONE]["steps_a_second"]
        return [
            self.row(arm, figures[arm] | {"of_none": figures[arm]["steps_a_second"] / none})
            for arm in run.arms
        ]


PIPELINE = Pipeline(
    name="neighbours-pipeline",
    summary="two PyTorch processes that hand on tensors by CUDA IPC, beneath an idle leader",
    roles=rivals(Program.PYTORCH, domain="pipeline"),
    arms=(NONE, *LEVELS),
    once={"name": "products", "size": 256},
    step={"name": "pipeline", "size": 2048},
    targets=(Target("of_none", ">=", KEPT_INSIDE),),
)
