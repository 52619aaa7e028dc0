"""What the accounts of memory add to an allocation and its free."""

import json
import statistics
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from ..arms import ALONE, LEVEL3, LIMIT, RESERVE, Arm
from ..case import Case, Run
from ..machine import Program, base_environment
from ..pool import Role
from ..results import Row, Target
from ..worker import SLOW_COMMAND, BenchError, Worker
from .scale import SHORT_DIVISOR, Figures, Scale

LIVE = {"0": 0, "100k": 100_000, "1m": 1_000_000}
"""How many other blocks the process holds, by the ends of the figures' names."""
LIVE_BYTES = 512
"""The size of those, as in `allocations.c`."""
TURNS = 15
"""Each arm's turns in a round. They are brief, so that the baseline has the same drift."""

IN_JOB = (("XSCHED_JOB", "measured"), ("XSCHED_NAME", "measured"))
LIMITED = (*IN_JOB, ("XSCHED_MEMORY", "50%"))
NEIGHBOURS = {LIMIT: LIMITED, RESERVE: (("XSCHED_JOB", "neighbour"), ("XSCHED_RESERVE", "25%"))}
"""The variables of the idle process that an arm has beside the measured one."""


@dataclass(frozen=True, kw_only=True)
class AllocationCost(Scale):
    """`size` is the number of pairs in a turn."""

    block_bytes: int
    is_ordered: bool = False

    def has_targets(self, arm: Arm) -> bool:
        return arm.preload

    def measure(self, run: Run) -> list[Row]:
        divisor, turns = (SHORT_DIVISOR, 1) if run.options.short else (1, TURNS * run.options.rounds)
        figures: dict[Arm, Figures] = {arm: {} for arm in [ALONE, *run.arms]}
        role = run.pool.in_new_domain(self.roles[0])
        with ExitStack() as stack:
            workers = run.interleave(lambda arm, _: self.start(run, arm, role, stack), 1)

            def turn(live: int, arm: Arm, _: int) -> float:
                workers[arm][0].send(live=live, pairs=self.sized(run))
                return float(workers[arm][0].receive(SLOW_COMMAND)["cpu"]) * 1e9

            for name, live in LIVE.items():
                times = run.interleave(partial(turn, live // divisor), turns)
                for arm, its in times.items():
                    added = (own - alone for own, alone in zip(its, times[ALONE], strict=True))
                    figures[arm][f"ns_{name}"] = statistics.median(its)
                    figures[arm][f"added_ns_{name}"] = statistics.median(added)

            held = max(LIVE.values()) // divisor * LIVE_BYTES
            verified = run.interleave(lambda arm, _: verify(run, arm, role, workers[arm][0], held), 1)
        return self.rows({arm: figures[arm] for arm in verified})

    def start(self, run: Run, arm: Arm, role: Role, stack: ExitStack) -> Worker:
        """Starts the arm's processes, and returns the one to measure."""

        def started(settings: tuple[tuple[str, str], ...]) -> Worker:
            arguments = [str(self.block_bytes), str(int(self.is_ordered))]
            its_role = replace(role, settings=role.settings + settings)
            worker = stack.enter_context(run.pool.in_domain(arm, its_role, self.source, arguments))
            worker.send(live=0, pairs=1)
            worker.receive()
            return worker

        if arm in NEIGHBOURS:
            started(NEIGHBOURS[arm])
        return started(LIMITED if arm == LIMIT else IN_JOB)


def verify(run: Run, arm: Arm, role: Role, worker: Worker, held: int) -> None:
    """Checks that the library has counted `held` bytes, under what the arm stands for. Ends the worker."""
    if arm.preload and not arm.is_variant:  # Another build may count nothing.
        domain = str(run.pool.domain(arm, role))
        command = [str(run.pool.machine.xsched), "ps", "--memory", "--json", "--domain", domain]
        listed = subprocess.run(command, env=base_environment(), stdout=subprocess.PIPE, check=True)
        jobs = json.loads(listed.stdout)
        (own,) = (job for job in jobs if job["job"] == "measured")
        is_limited = own["processes"] == 2 and own["job_memory_limit_bytes"] is not None
        is_kept = any((job["job_memory_reserve_bytes"] or 0) > job["job_memory_bytes"] for job in jobs)
        if own["job_memory_bytes"] < held or (is_limited, is_kept) != (arm == LIMIT, arm == RESERVE):
            raise BenchError(f"the accounts are not those of {worker.name}: {jobs}")
    run.pool.verify_commands(arm, worker, {str(worker.process.pid): 1})


def allocation(name: str, what: str, role: Role, pairs: int, size: int, ordered: bool = False) -> Case:
    return AllocationCost(
        name=name,
        summary=f"{what}: added to an allocation with its free, beside up to a million live ones",
        roles=(role,),
        arms=(LIMIT, RESERVE, LEVEL3),
        targets=tuple(Target(f"added_ns_{live}", "<=", 1000) for live in LIVE),
        source="allocations",
        size=pairs,
        block_bytes=size,
        is_ordered=ordered,
        headline=role.program is Program.STANDIN,
    )


STANDIN, GPU = Role(Program.STANDIN, "allocations"), Role(Program.CUDA, "allocations")
UNHEARD = replace(STANDIN, settings=(("STANDIN_CUDA_CONTEXT_MEMORY", "0"),))
"""Its driver never asks the kernel for memory, so each call is checked against limits and reserves."""

ALLOCATION_CASES = [
    allocation("allocation-heard", "stand-in driver, heard as NVIDIA's is", STANDIN, 50_000, 512),
    allocation("allocation-unheard", "stand-in driver, not heard", UNHEARD, 50_000, 512),
    allocation("gpu-allocation-small", "512 bytes", GPU, 10_000, 512),
    allocation("gpu-allocation-large", "4 MiB", GPU, 300, 4 << 20),
    allocation("gpu-allocation-ordered", "512 bytes in a stream", GPU, 10_000, 512, ordered=True),
]
