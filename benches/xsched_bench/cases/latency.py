"""The cases in which a server that never rests has a latency target."""

from dataclasses import replace

from ..arms import CAPPED, LATENCY, LEVEL2, LEVEL3, MPS, MPS12, MPS50_XSCHED, NONE, PRIORITY, promise
from ..case import Case
from ..machine import Program
from ..pool import Role
from ..results import Target
from .frameworks import FINE_TUNING, rivals
from .scenes import JOB, TOKENS
from .slack import OVER_BEST_CAP, Slack

UNTARGETED = (NONE, MPS, *CAPPED, PRIORITY)
ON_GPU = (*UNTARGETED, MPS50_XSCHED, LEVEL2, LEVEL3)
ON_POCL = (NONE, replace(PRIORITY, level=2), LEVEL2)
LAYERS_FOR_10_MS = 108
"""A layer takes about 0.09 ms on an H100 or H200."""


def targeted(server: Role, latency: str) -> Role:
    return replace(server, name=f"latency-{latency}", settings=((LATENCY, latency),))


def roles(program: Program, latency: str) -> tuple[Role, ...]:
    server, job = rivals(program, domain="latency")
    return server, job, targeted(server, latency)


def background(least: float) -> Target:
    return Target("background", ">=", least)


def kernel_latency_cases(program: Program) -> list[Case]:
    prefix, where = ("latency", "") if program.needs_gpu else ("pocl-latency", "PoCL: ")
    return [
        Slack(
            name=f"{prefix}-{latency}",
            summary=f"{where}steps of 2 ms without rest, beside 1 ms kernels",
            roles=roles(program, latency),
            arms=ON_GPU if program.needs_gpu else ON_POCL,
            only_if_named=(MPS12, MPS50_XSCHED),
            request=TOKENS,
            step=JOB,
            depth=0,
            latency=latency,
            targets=(promise(latency), background(least)),
        )
        for latency, least in (("3.5ms", 0.25), ("10ms", 0.65))
    ]


FRAMEWORK_LATENCY_CASES: list[Case] = [
    Slack(
        name="latency-llm",
        summary="a language model's 10 ms tokens without rest, beside fine-tuning",
        roles=roles(Program.PYTORCH, "1.5x"),
        arms=ON_GPU,
        only_if_named=(MPS12,),
        request={"name": "deep-decoding", "size": LAYERS_FOR_10_MS},
        step=FINE_TUNING,
        depth=1,
        latency="1.5x",
        targets=(promise("1.5x"), background(0.28)),
    ),
    Slack(
        name="latency-eager",
        summary="Hugging Face's eager generate without rest, beside training",
        roles=roles(Program.PYTORCH, "1.3x"),
        arms=ON_GPU,
        only_if_named=(MPS12, MPS50_XSCHED),
        modules=("transformers",),
        request={"name": "generating", "size": 4},
        step={"name": "stack-training", "size": 8192},
        depth=0,
        latency="1.3x",
        targets=(Target("rate_of_alone", ">=", 0.75), background(0.35)),
    ),
    Slack(
        name="latency-graphs",
        summary="tokens as graphs without rest, beside training",
        roles=roles(Program.PYTORCH, "1.25x"),
        arms=(*UNTARGETED, LEVEL2, LEVEL3, MPS50_XSCHED),
        only_if_named=(PRIORITY, LEVEL2, LEVEL3),
        request={"name": "stack-tokens", "size": 8},
        step={"name": "stack-training", "size": 8192},
        depth=0,
        latency="1.25x",
        targets=(promise("1.25x"), Target(OVER_BEST_CAP, ">=", 0)),
    ),
]
