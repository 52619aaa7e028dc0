"""Every case, in the order in which they run."""

from ..arms import ALL, LEVEL2, LEVEL3, LEVELS, NONE, Arm
from ..case import Case
from ..load import EMPTY_KERNEL, Kernels
from ..machine import Program
from ..pool import Role
from ..results import Target
from ..views import VIEWS
from .allocation import ALLOCATION_CASES
from .contention import Contention
from .cost import Footprint, LaunchCost, WaitingCost
from .drill import Drill
from .frameworks import FRAMEWORK_CASES, TRAINING, inference, rivals
from .grace import Grace
from .latency import FRAMEWORK_LATENCY_CASES, kernel_latency_cases
from .llama import LLAMA_CASES
from .pipeline import PIPELINE
from .policies import policy_cases
from .scale import SCALE_CASES
from .scenes import scene_cases
from .solo import SoloJob, SoloServer
from .swap import SWAP_CASES
from .watching import Watching


def only(program: Program, name: str) -> tuple[Role]:
    return (Role(program, name, domain=name),)


def watching(name: str, what: str, program: Program, arm: Arm, work: Kernels) -> Case:
    figures = (f"{view}_{figure}" for view in VIEWS for figure in ("slowdown", "p50_ratio"))
    return Watching(
        name=name,
        summary=f"{what} under `xsched top` and `xsched trace`, over the same unwatched",
        roles=(*only(program, "unwatched"), *only(program, "watched")),
        arms=(arm,),
        work=work,
        targets=tuple(Target(figure, "<", 1.01) for figure in figures),
    )


def grace(name: str, program: Program, arms: tuple[Arm, ...]) -> Case:
    return Grace(
        name=name,
        summary="two jobs after SIGTERM beneath a server that never rests: their rates over that alone",
        roles=rivals(program, jobs=2, domain="grace"),
        arms=arms,
        step=Kernels(1, 0.002),
        targets=(Target("server", ">=", 0.5), Target("slowest_job", ">=", 0.1)),
    )


NO_SLOWDOWN = (Target("slowdown", "<=", 1.005),)
IDLE = Target("idle_cpu_percent", "<", 0.1)
RECOVERY = (
    Target("job_stopped", ">=", 0.5),
    Target("job_interrupted", ">=", 0.5),
    Target("recovery_ms", "<=", 250),
)

POCL = Contention(
    name="pocl",
    summary="PoCL: a 40 ms task beside a deep queue of 1 ms kernels",
    roles=rivals(Program.POCL),
    arms=(NONE, LEVEL2),
    request=Kernels(10, 0.040),
    step=Kernels(10, 0.010),
    depth=25,
    targets=(Target("p50_ratio", "<=", 1.15), Target("of_time_left", ">=", 0.85)),
    headline=True,
)

DRILL = Drill(
    name="drill",
    summary="a training job's rate while a second job and the urgent server are stopped and ended",
    roles=rivals(Program.PYTORCH, jobs=2, domain="drill"),
    arms=LEVELS,
    request=inference(1),
    step=TRAINING,
    targets=RECOVERY,
)

CASES: list[Case] = [
    *FRAMEWORK_CASES,
    SoloJob(
        name="alone-training",
        summary="ResNet-50 training alone under the preload",
        roles=only(Program.PYTORCH, "solo"),
        arms=LEVELS,
        step=TRAINING,
        depth=1,
        targets=NO_SLOWDOWN,
    ),
    SoloServer(
        name="alone-replay",
        summary="ResNet-152 replays at batch 1 alone under the preload",
        roles=only(Program.PYTORCH, "solo"),
        arms=LEVELS,
        request=inference(1),
        targets=NO_SLOWDOWN,
    ),
    Contention(
        name="empty-kernel",
        summary="one empty CUDA kernel beside 20 ms kernels",
        roles=rivals(Program.CUDA),
        arms=ALL,
        request=EMPTY_KERNEL,
        step=Kernels(1, 0.020),
        targets=(Target("p99_ms", "<=", 0.35),),
        headline=True,
    ),
    Contention(
        name="nvidia-opencl",
        summary="NVIDIA's OpenCL: a 4 ms task beside 10 ms kernels",
        roles=rivals(Program.NVIDIA_OPENCL),
        arms=(NONE, LEVEL2, LEVEL3),
        request=Kernels(4, 0.004),
        step=Kernels(1, 0.010),
        targets=(Target("p99_ratio", "<=", 1.15),),
    ),
    *policy_cases(Program.CUDA),
    *scene_cases(Program.CUDA),
    PIPELINE,
    *kernel_latency_cases(Program.CUDA),
    *FRAMEWORK_LATENCY_CASES,
    watching("watching", "40 CUDA kernels of 50 us", Program.CUDA, LEVEL3, Kernels(40, 0.002)),
    grace("grace", Program.CUDA, LEVELS),
    DRILL,
    *SWAP_CASES,
    *LLAMA_CASES,
    POCL,
    Drill(
        name="pocl-drill",
        summary="PoCL: a job's rate while a second job and the urgent program are stopped and ended",
        roles=rivals(Program.POCL, jobs=2, domain="drill"),
        arms=(LEVEL2,),
        request=POCL.request,
        step=POCL.step,
        targets=RECOVERY,
    ),
    grace("pocl-grace", Program.POCL, (LEVEL2,)),
    *policy_cases(Program.POCL),
    *scene_cases(Program.POCL),
    *kernel_latency_cases(Program.POCL),
    watching("pocl-watching", "PoCL: ten 1 ms kernels", Program.POCL, LEVEL2, Kernels(10, 0.010)),
    *(
        LaunchCost(
            name=f"launch-{stream}-t{threads}",
            summary=f"stand-in driver: added to a launch with no rival, {stream} stream, {threads} thread(s)",
            roles=only(Program.STANDIN, "launcher"),
            arms=(LEVEL3,),
            threads=threads,
            default_stream=stream == "default",
            targets=(
                Target("added_ns", "<=", 50),
                Target("added_allocations", "<=", 0),
                Target("added_system_calls", "<=", 0),
            ),
            headline=True,
        )
        for stream in ("created", "default")
        for threads in (1, 8)
    ),
    *ALLOCATION_CASES,
    Footprint(
        name="footprint",
        summary="stand-in driver: memory over 10 million commands, and the library's threads when idle",
        roles=only(Program.STANDIN, "footprint"),
        arms=(LEVEL3,),
        targets=(Target("added_mib", "<=", 4), Target("growth_mib", "<=", 0.1), IDLE),
        headline=True,
    ),
    WaitingCost(
        name="waiting",
        summary="PoCL: the library's threads in a process that is idle, then held, beside a busy one",
        roles=rivals(Program.POCL, domain="waiting"),
        arms=(LEVEL2,),
        step=POCL.step,
        targets=(IDLE, Target("held_cpu_percent", "<", 0.1)),
        headline=True,
    ),
    *SCALE_CASES,
]
