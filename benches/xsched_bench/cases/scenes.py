"""Everyday mixes of programs on one device: the same on the GPU and on PoCL, but for their targets."""

from ..arms import LEVEL1, LEVEL2, LEVELS, NONE
from ..case import Case
from ..cast import Cast, Load, Member
from ..machine import Program
from .neighbours import Neighbours

IDLE = Load("idle")
JOB = Load("job", kernels=20, kernel_us=1000)
SERVER = Load("server", kernels=20, kernel_us=100, pause_us=4000)
RARE = Load("rare", kernels=20, kernel_us=100, pause_us=600_000)
TOKENS = Load("tokens", kernels=20, kernel_us=100, pause_us=100)
SERVICE = Load("service", kernels=4, kernel_us=250, pause_us=5000)
NOTEBOOK = Load("notebook", kernels=1, kernel_us=100, pause_us=20_000)
CHATTY = Load("chatty", kernels=1, kernel_us=50, pause_us=100)
DESKTOP = Load("desktop", kernels=1, kernel_us=500, pause_us=16_667, periodic=True)

TOP = 10
IDLE_TOP = Member(IDLE, TOP)

SCENES = {
    "pair": [Member(SERVER, TOP, p99_ms=2.35), Member(JOB, part=0.59)],
    "two-servers": [*[Member(SERVER, TOP, p99_ms=2.9)] * 2, Member(JOB)],
    "rare-top-2-jobs": [Member(RARE, TOP, p99_ms=2.5), *[Member(JOB)] * 2],
    "idle-top-4-services": [IDLE_TOP, *[Member(SERVICE, p99_ms=3.1, part=0.145)] * 4],
    "idle-top-notebook": [IDLE_TOP, Member(NOTEBOOK, p99_ms=3.5), Member(JOB, part=0.90)],
    "idle-top-notebook-3-jobs": [IDLE_TOP, Member(NOTEBOOK, p99_ms=7.1), *[Member(JOB, part=0.26)] * 3],
    "idle-top-chatty": [IDLE_TOP, Member(CHATTY, longest_ms=10), Member(JOB, part=0.45)],
    "idle-top-2-chatty": [IDLE_TOP, *[Member(CHATTY, longest_ms=10, part=0.12)] * 2],
    "busy-top-notebook": [
        Member(SERVER, TOP, p99_ms=2.6),
        Member(NOTEBOOK, p99_ms=4.7),
        Member(JOB, part=0.55),
    ],
    "busy-top-3-services": [Member(SERVER, TOP, p99_ms=3.3), *[Member(SERVICE, p99_ms=10, part=0.10)] * 3],
    "share-server": [
        Member(SERVER, policy="share", share=50, p99_ms=4.4, part=0.27),
        Member(JOB, policy="share", share=50),
    ],
    "share-tokens": [
        Member(TOKENS, policy="share", share=80, p99_ms=6.5, part=0.66),
        Member(JOB, policy="share", share=20, part=0.15),
    ],
    "fair-notebook": [
        Member(NOTEBOOK, policy="fair", p99_ms=4.9),
        *[Member(JOB, policy="fair", part=0.40)] * 2,
    ],
    "cap-tokens": [Member(TOKENS, cap=50, p99_ms=10, part=0.45)],
    "outsider-job": [
        Member(SERVER, TOP, p99_ms=5.7),
        Member(JOB, part=0.20, longest_ms=300),
        Member(JOB, domain=None, part=0.30),
    ],
    "outsider-job-busy-top": [Member(JOB, TOP), Member(IDLE), Member(JOB, domain=None, part=0.35)],
    "outsider-desktop": [
        Member(SERVER, TOP, p99_ms=2.9),
        Member(JOB),
        Member(DESKTOP, domain=None, p99_ms=2.9),
    ],
    "outsider-desktop-busy-top": [Member(JOB, TOP), Member(IDLE), Member(DESKTOP, domain=None, p99_ms=8)],
    "two-users": [
        *(Member(SERVER, TOP, user, p99_ms=7.2) for user in "ab"),
        *(Member(JOB, domain=user, part=0.16, longest_ms=300) for user in "ab"),
    ],
    "two-users-idle-tops": [
        *(Member(IDLE, TOP, user) for user in "ab"),
        *(Member(JOB, domain=user, part=0.40, longest_ms=300) for user in "ab"),
    ],
}


def scene_cases(program: Program) -> list[Case]:
    prefix, where = ("neighbours", "") if program.needs_gpu else ("pocl-neighbours", "PoCL: ")
    arms = (NONE, *LEVELS) if program.needs_gpu else (NONE, LEVEL1, LEVEL2)
    return [
        Neighbours.of(f"{prefix}-{name}", where, program, arms, Cast(members))
        for name, members in SCENES.items()
    ]
