"""llama.cpp's server with a real model, measured through its HTTP API."""

import statistics
from dataclasses import replace

from ..arms import ALL, LIMIT, MPS12, MPS50_XSCHED, NONE, SWAP, Arm, promise
from ..card import GIB
from ..case import Case
from ..machine import Program
from ..pool import Role
from ..results import Target
from ..worker import SLOW_COMMAND, Workload
from .exclusive import Exclusive, Scene, load
from .frameworks import TRAINING, rivals
from .language import Language
from .latency import ON_GPU, background, targeted
from .scale import Figures
from .slack import Slack
from .swap import NEED, ROOM, TwoModels, role

SERVING: Workload = {"name": "llama", "answer": 512}
"""The first token of an answer, which waits for the prompt too, is well under one in a hundred."""
LARGE: Workload = {"name": "llama", "answer": 8, "context": 1 << 20}
"""A small model wants over 20 GiB for this context, and the server cuts that to what it finds free."""
LATENCY_TARGET = "5ms"
SMALL_LIMIT = 8 * GIB

SERVER, JOB = rivals(Program.PYTORCH, domain="llama")
SERVER = replace(SERVER, program=Program.LLAMA)


def limited(its: Role, limit: int) -> Role:
    return replace(its, program=Program.LLAMA, settings=(*its.settings, ("XSCHED_MEMORY", f"{limit >> 20}m")))


class UnderLimit(Exclusive):
    """The memory is what an outsider sees the card lose, the server's context included."""

    TOKENS = 256

    def play(self, scene: Scene) -> Figures:
        (server,) = scene.workers
        before = scene.card.free()
        load(server, LARGE)
        tokens = server.serve(LARGE, [0] * self.TOKENS, SLOW_COMMAND).latencies
        held = before - scene.card.free()
        server.send(op="context")
        return {
            "context": server.receive()["tokens"],
            "gib": held / GIB,
            "of_limit": held / SMALL_LIMIT,
            "p50_ms": statistics.median(tokens) * 1e3,
        }

    def compare(self, figures: dict[Arm, Figures]) -> None:
        for arm, its in figures.items():
            if arm.preload and NONE in figures:
                its["p50_ratio"] = its["p50_ms"] / figures[NONE]["p50_ms"]


LLAMA_CASES: list[Case] = [
    Language(
        name="llama-training",
        summary="llama.cpp's tokens at 40% load beside ResNet-50 training",
        roles=(SERVER, JOB),
        arms=ALL,
        request=SERVING,
        step=TRAINING,
        depth=1,
        load=0.4,
    ),
    Slack(
        name="llama-latency",
        summary="llama.cpp's tokens without rest, beside ResNet-50 training",
        roles=(SERVER, JOB, targeted(SERVER, LATENCY_TARGET)),
        arms=ON_GPU,
        only_if_named=(MPS12, MPS50_XSCHED),
        request=SERVING,
        step=TRAINING,
        depth=1,
        latency=LATENCY_TARGET,
        targets=(promise(LATENCY_TARGET), background(0.25)),
    ),
    UnderLimit(
        name="llama-limit",
        summary="llama.cpp fits its context to a limit of 8 GiB",
        roles=(limited(role("server", "llama-limit", swaps=False), SMALL_LIMIT),),
        arms=(NONE, LIMIT),
        targets=(Target("of_limit", "<=", 1), Target("p50_ratio", "<=", 1.05)),
    ),
    TwoModels(
        name="llama-swap",
        summary="two of llama.cpp's servers with 16 GiB each in 24 GiB, asked in turn",
        roles=tuple(limited(role(name, "llama-swap"), NEED) for name in ("one", "other")),
        arms=(SWAP,),
        room=ROOM,
        model=LARGE,
        targets=(Target("slowest_s", "<=", 0.5),),
    ),
]
