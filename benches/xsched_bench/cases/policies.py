"""The cases for shares, caps, deadlines and MLFQ: the same on the GPU and on PoCL, but for their targets."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..arms import LEVEL2, LEVEL3, NONE
from ..case import Case
from ..load import Job, Kernels
from ..machine import Program
from ..pool import Role
from ..results import Target
from .periodic import Deadlines, Interactive, Task
from .shares import Cap, Crowd, Lending, Shares

STEADY = Job(Kernels(2, 0.002), depth=16)
SYNCING = Job(Kernels(1, 0.0002), depth=0)
DEEP = Job(Kernels(1, 0.020), depth=12)
CAP = 30
USERS = (54_001, 54_002)
TASKS = (Task(0.020, Kernels(2, 0.005)), Task(0.050, Kernels(5, 0.0125)), Task(0.100, Kernels(8, 0.020)))


def policy_cases(program: Program) -> list[Case]:
    on_gpu = program.needs_gpu
    prefix, where = ("policy", "") if on_gpu else ("pocl-policy", "PoCL: ")
    level = LEVEL3 if on_gpu else LEVEL2
    endless = Job(Kernels(1, 0.010), depth=4) if on_gpu else STEADY

    def roles(domain: str, each: Sequence[Mapping[str, object]], **common: str) -> tuple[Role, ...]:
        """One role for each set of settings."""
        return tuple(
            Role(
                program,
                f"{domain}-{index}",
                0,
                domain,
                tuple((k, str(v)) for k, v in {**own, **common}.items()),
            )
            for index, own in enumerate(each, 1)
        )

    def sharing(*shares: int) -> tuple[Role, ...]:
        return roles(f"shares{len(shares)}", [{"XSCHED_SHARE": s} for s in shares], XSCHED_POLICY="share")

    def even(*shares: int) -> Case:
        return Shares(
            name=f"{prefix}-shares-{'-'.join(map(str, shares))}",
            summary=f"{where}shares of {', '.join(map(str, shares))} among jobs of 1 ms kernels",
            roles=sharing(*shares),
            arms=(level,),
            jobs=(STEADY,) * len(shares),
            shares=shares,
            seconds=3,
            targets=(
                Target("error_points", "<=", 1 if on_gpu else 3),
                Target("throughput", ">=", 0.97 if on_gpu else 0.9),
            ),
        )

    def mixed(name: str, what: str, *jobs: Job) -> Case:
        return Shares(
            name=f"{prefix}-mixed-{name}",
            summary=f"{where}shares of 75 and 25, the 75 {what}",
            roles=sharing(75, 25),
            arms=(level,),
            jobs=jobs,
            shares=(75, 25),
            seconds=2,
            targets=(Target("error_points", "<=", 3),),
        )

    def crowd(name: str, summary: str, members: tuple[Role, ...], is_one_job: bool) -> Case:
        return Crowd(
            name=f"{prefix}-{name}",
            summary=f"{where}under share, {summary}",
            roles=members,
            arms=(NONE, level),
            job=STEADY,
            is_one_job=is_one_job,
            targets=(Target("error_points", "<=", 3),),
        )

    workers = roles("workers", [*[{"XSCHED_JOB": "four"}] * 4, {}], XSCHED_POLICY="share")
    jobs = roles("users", [{}] * 11, XSCHED_POLICY="share")
    of_users = tuple(replace(role, user=USERS[role is jobs[-1]]) for role in jobs)
    deadlines = [{"XSCHED_DEADLINE": f"{task.period * 1e3:.0f}ms"} for task in TASKS]
    return [
        even(50, 30, 20),
        even(75, 25),
        mixed("syncing", "waiting for each 200 us kernel beside a queue of 20 ms ones", SYNCING, DEEP),
        mixed("deep", "queueing 20 ms kernels beside waits for each 200 us one", DEEP, SYNCING),
        crowd("workers", "a job of four workers against a job of one", workers, True),
        *[crowd("users", "ten jobs of one user against one of another", of_users, False)]
        * (os.geteuid() == 0),
        Lending(
            name=f"{prefix}-idle",
            summary=f"{where}a share of 25 once the 75 goes idle",
            roles=sharing(75, 25),
            arms=(level,),
            job=STEADY,
            targets=(Target("of_alone", ">=", 0.95),),
        ),
        Cap(
            name=f"{prefix}-cap",
            summary=f"{where}a cap of {CAP}, alone, over every 2 s",
            roles=roles("cap", [{"XSCHED_CAP": CAP}]),
            arms=(level,),
            job=STEADY,
            cap=CAP,
            targets=(Target("error_points", "<=", 2),),
        ),
        Cap(
            name=f"{prefix}-job-cap",
            summary=f"{where}a cap of {CAP} for a job of four workers, alone, over every 2 s",
            roles=roles("job-cap", [{"XSCHED_CAP": CAP, "XSCHED_JOB": "four"}] * 4),
            arms=(level,),
            job=STEADY,
            cap=CAP,
            targets=(Target("error_points", "<=", 3),),
        ),
        Deadlines(
            name=f"{prefix}-deadlines",
            summary=f"{where}periods and deadlines of 20, 50 and 100 ms at 70% load, beside a job with none",
            roles=roles("deadlines", [*deadlines, {}], XSCHED_POLICY="deadline"),
            arms=(NONE, level),
            tasks=TASKS,
            job=endless,
            seconds=2.5,
            targets=(Target("missed_percent", "<", 1),) if on_gpu else (),
        ),
        Interactive(
            name=f"{prefix}-mlfq",
            summary=f"{where}a 5 ms job every 200 ms beside two endless ones, under MLFQ with no hints",
            roles=roles("mlfq", [{}] * 3, XSCHED_POLICY="MLFQ"),
            arms=(NONE, level),
            tasks=(Task(0.200, Kernels(5, 0.005)),),
            job=endless,
            seconds=2,
            targets=(Target("p50_of_none", "<=", 0.5),) if on_gpu else (),
        ),
    ]
