"""What it costs to move a job's memory to the host and back, and to be ready to."""

import itertools
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from .. import stats
from ..arms import ALONE, CHECKPOINT, SWAP, Arm
from ..card import GIB, Outsider
from ..case import Case
from ..load import watch
from ..machine import Program
from ..pool import Role
from ..results import Target
from ..stats import Progress, Window
from ..worker import SLOW_COMMAND, BenchError, Worker, Workload, start, stop
from .exclusive import Exclusive, Scene, ask, load
from .frameworks import TRAINING
from .scale import Figures

ROOM, NEED = 24 * GIB, 16 * GIB
"""What the ballast leaves of the card, for contexts too, and what each of two programs needs of that."""
MODEL: Workload = {"name": "resident", "size": NEED >> 20}
MODEL_ON_DEMAND: Workload = {"name": "on-demand", "size": NEED >> 20}
LARGE_TRAINING: Workload = {"name": "large-training", "size": NEED >> 20}
SMALL_TRAINING: Workload = {**TRAINING, "size": 8}
"""Its launches take longer than its kernels, so what is added to a call shows."""
COPY_BYTES = 2 * GIB
GB = 1e9
WAYS = ("out", "in")


def role(name: str, domain: str, priority: int = 0, swaps: bool = True) -> Role:
    settings = (("XSCHED_JOB", name), ("XSCHED_NAME", name), *[("XSCHED_SWAP", "1")] * swaps)
    return Role(Program.PYTORCH, f"{domain}-{name}", priority, domain, settings)


class RoundTrip(Exclusive):
    """Bytes are what an outsider sees become free, and seconds those of the whole command."""

    def baseline(self, card: Outsider) -> Figures:
        return {f"{way}_gb_s": rate / GB for way, rate in card.copy_rates(COPY_BYTES).items()}

    def play(self, scene: Scene) -> Figures:
        (job,) = scene.workers
        load(job, TRAINING)
        job.serve(TRAINING, [0] * 3, SLOW_COMMAND)
        with Outsider() as peer:
            first, *later = (self.trip(scene, peer) for _ in range(6 if scene.arm.preload else 3))
        warm = {name: statistics.median(trip[name] for trip in later) for name in first}
        return warm | {f"first_{name}": first[name] for name in ("out_gb_s", "in_gb_s", "trip_s")}

    def trip(self, scene: Scene, peer: Outsider) -> Figures:
        (job,) = scene.workers

        def move(way: str) -> float:
            if not scene.arm.preload:
                return (peer.checkpoint if way == "out" else peer.restore)(job.process.pid)
            began = time.monotonic()
            scene.xsched(job, "swap" if way == "out" else "resume", "job")
            return time.monotonic() - began

        seconds, moved = {}, {}
        for way in WAYS:
            before = scene.card.free()
            seconds[way] = move(way)
            moved[way] = (scene.card.free() - before) * (1 if way == "out" else -1)
            if moved[way] < GIB:
                raise BenchError(f"only {moved[way] >> 20} MiB of {job.name} moved {way}")
        figures = {"gib": moved["out"] / GIB, "trip_s": sum(seconds.values())}
        figures |= {f"{way}_gb_s": moved[way] / seconds[way] / GB for way in WAYS}
        if scene.arm.preload:
            moves = [
                its for its in scene.unit(job)["swap_moves"] if its["ended"]
            ]  # The last of a way counts.
            figures |= {f"own_{its['direction']}_gb_s": its["bytes"] / its["seconds"] / GB for its in moves}
        return figures | {"next_step_ms": ask(job, TRAINING) * 1e3}

    def compare(self, figures: dict[Arm, Figures]) -> None:
        for arm, its in figures.items():
            if arm != ALONE:
                its |= {f"{way}_of_copy": its[f"{way}_gb_s"] / figures[ALONE][f"{way}_gb_s"] for way in WAYS}
            if arm.preload and CHECKPOINT in figures:
                its["times_peer"] = figures[CHECKPOINT]["trip_s"] / its["trip_s"]
                its["first_times_peer"] = figures[CHECKPOINT]["first_trip_s"] / its["first_trip_s"]


@dataclass(frozen=True, kw_only=True)
class TwoModels(Exclusive):
    ANSWERS = 10
    REST = 0.2

    model: Workload

    def play(self, scene: Scene) -> Figures:
        load(scene.workers[0], self.model)
        resident = {"resident_s": ask(scene.workers[0], self.model)}
        return resident | (self.swapped(scene) if scene.arm.preload else self.checkpointed(scene))

    def swapped(self, scene: Scene) -> Figures:
        load(scene.workers[1], self.model)
        turns = itertools.cycle(scene.workers)
        first = ask(next(turns), self.model)
        before = sum(map(scene.moved_out, scene.workers))
        answers = [ask(next(turns), self.model) for _ in range(self.ANSWERS)]
        moved = sum(map(scene.moved_out, scene.workers)) - before
        rested = [ask(next(turns), self.model, self.REST) for _ in range(self.ANSWERS)]
        return {
            "first_s": first,
            "p50_s": statistics.median(answers),
            "slowest_s": max(answers),
            "rested_p50_s": statistics.median(rested),
            "out_gib": moved / self.ANSWERS / GIB,
        }

    def checkpointed(self, scene: Scene) -> Figures:
        one, other = scene.workers
        with Outsider() as peer:
            peer.checkpoint(one.process.pid)
            load(other, self.model)
            first, second = (
                peer.checkpoint(leaving.process.pid)
                + peer.restore(asked.process.pid)
                + ask(asked, self.model)
                for leaving, asked in [(other, one), (one, other)]
            )
        return {"first_s": first, "p50_s": second}


class ServerBesideTraining(Exclusive):
    REQUESTS = 4

    def play(self, scene: Scene) -> Figures:
        server, training = scene.workers
        load(server, MODEL_ON_DEMAND)
        figures = {"empty_card_s": ask(server, MODEL_ON_DEMAND)}
        load(server, MODEL_ON_DEMAND)
        before = scene.card.free()
        load(training, LARGE_TRAINING)
        start([training], LARGE_TRAINING, 1)
        watch(0.5)
        figures["training_gib"] = (before - scene.card.free()) / GIB
        if not scene.arm.preload:
            with Outsider() as peer:
                return figures | {
                    "first_s": peer.checkpoint(training.process.pid) + ask(server, MODEL_ON_DEMAND)
                }

        if scene.unit(training)["swapped_out_bytes_total"]:
            raise BenchError(f"{training.name} was moved before the first request")
        answers = []
        for _ in range(self.REQUESTS):
            answers.append(ask(server, MODEL_ON_DEMAND))
            load(server, MODEL_ON_DEMAND)
            training.send(op="advance")
            training.receive()
        moved = scene.moved_out(training) / self.REQUESTS
        stop([training])
        return figures | {
            "first_s": answers[0],
            "later_s": statistics.median(answers[1:]),
            "out_gib": moved / GIB,
        }


class NeverMoved(Exclusive):
    """Half of the workers have the setting. Twins show how far two processes differ without a cause."""

    def play(self, scene: Scene) -> Figures:
        held = [self.held(scene, worker) for worker in scene.workers]
        plain, swapping = statistics.mean(held[::2]), statistics.mean(held[1::2])
        figures = {"gib": plain / GIB, "memory_ratio": swapping / plain}
        figures |= self.steps(scene, TRAINING, "", 0.6)
        for worker in scene.workers:
            load(worker, SMALL_TRAINING)
        figures |= self.steps(scene, SMALL_TRAINING, "b8_", 0.25)
        if any(scene.unit(worker)["swapped_out_bytes_total"] for worker in scene.workers):
            raise BenchError("a job was moved")
        return figures

    def held(self, scene: Scene, worker: Worker) -> int:
        """What the card has less while the job trains, context included."""
        before = scene.card.free()
        load(worker, TRAINING)
        worker.serve(TRAINING, [0] * 3, SLOW_COMMAND)
        held = before - scene.card.free()
        movable = scene.unit(worker)["movable_bytes"] or 0
        if (movable > held / 2) != (worker in scene.workers[1::2]):
            raise BenchError(f"{worker.name} can move {movable >> 20} of its {held >> 20} MiB")
        load(worker, TRAINING)
        return held

    def steps(self, scene: Scene, step: Workload, prefix: str, seconds: float) -> Figures:
        def turn(worker: Worker) -> float:
            start([worker], step, 1)
            window = watch(seconds)
            return 1 / stats.rate([(stop([worker])[0], window)])

        rounds = []
        for index in range(4 * scene.options.rounds):
            times = {worker: turn(worker) for worker in scene.workers[:: -1 if index % 2 else 1]}
            rounds.append([times[worker] for worker in scene.workers])
        return {prefix + name: value for name, value in step_figures(rounds).items()}


def step_figures(rounds: Sequence[Sequence[float]]) -> Figures:
    """Each round has the step times of a job without the setting, one with it, and a twin of each."""
    twins = (statistics.median(times[index] / times[index + 2] for times in rounds) for index in (0, 1))
    return {
        "step_ms": statistics.median(statistics.mean(times[::2]) for times in rounds) * 1e3,
        "slowdown": statistics.median(sum(times[1::2]) / sum(times[::2]) for times in rounds),
        "twins_percent": max(abs(ratio - 1) for ratio in twins) * 100,
    }


class BusyEquals(Exclusive):
    CHANGES, SECONDS = 6, 60
    """It ends at whichever comes first: a turn's length depends on how fast memory moves."""

    def play(self, scene: Scene) -> Figures:
        first, second = scene.workers
        for worker in scene.workers:
            load(worker, LARGE_TRAINING)
        for worker in scene.workers * 2:  # Both pin their host memory now.
            ask(worker, LARGE_TRAINING)
        start([first], LARGE_TRAINING, 1)
        alone = watch(2)
        second.send(op="start", workload=LARGE_TRAINING, depth=1)
        together = self.watch_turns(scene)
        second.receive()
        jobs = stop(scene.workers)
        return turn_figures(jobs, together, stats.rate([(jobs[0], alone)]))

    def watch_turns(self, scene: Scene) -> Window:
        began, changes, was_out = time.monotonic(), 0, False
        while changes < self.CHANGES and time.monotonic() < began + self.SECONDS:
            time.sleep(0.5)
            is_out = bool(scene.unit(scene.workers[0])["swapped_bytes"])
            changes, was_out = changes + (is_out != was_out), is_out
        if not changes:
            raise BenchError(f"{scene.workers[0].name} kept the card for {self.SECONDS} s")
        return Window(began, time.monotonic())


def turn_figures(jobs: Sequence[Progress], window: Window, rate_alone: float) -> Figures:
    """Counts from one change of job to another, so that each turn is there with its move."""
    steps = sorted((moment, index) for index, job in enumerate(jobs) for moment in job.finished)
    steps = [step for step in steps if window.start <= step[0] <= window.end]
    lasts = [index for index in range(len(steps) - 1) if steps[index][1] != steps[index + 1][1]]
    if len(lasts) < 3:
        raise BenchError(f"the jobs changed places only {len(lasts)} times in {window.seconds:.0f} s")
    seconds, turns = steps[lasts[-1]][0] - steps[lasts[0]][0], len(lasts) - 1
    gaps = [steps[index + 1][0] - steps[index][0] - 1 / rate_alone for index in lasts[:-1]]
    return {
        "lost": 1 - (lasts[-1] - lasts[0]) / seconds / rate_alone,
        "turns": turns,
        "turn_s": seconds / turns,
        "gap_s": statistics.mean(gaps),
    }


SWAP_CASES: list[Case] = [
    RoundTrip(
        name="swap-trip",
        summary="ResNet-50 training's memory out and in, beside a plain pinned copy (alone)",
        roles=(role("job", "trip"),),
        arms=(CHECKPOINT, SWAP),
        targets=(*(Target(f"{way}_of_copy", ">=", 0.8) for way in WAYS), Target("times_peer", ">=", 10)),
    ),
    TwoModels(
        name="swap-models",
        summary="two models of 16 GiB in 24 GiB, asked in turn",
        roles=(role("one", "models"), role("other", "models")),
        arms=(CHECKPOINT, SWAP),
        room=ROOM,
        model=MODEL,
        targets=(Target("slowest_s", "<=", 0.5),),
    ),
    ServerBesideTraining(
        name="swap-server",
        summary="a server that needs 16 GiB of 24, of which busy training holds 16",
        roles=(role("server", "server", priority=10), role("training", "server")),
        arms=(CHECKPOINT, SWAP),
        room=ROOM,
        targets=(Target("first_s", "<=", 2),),
    ),
    NeverMoved(
        name="swap-unmoved",
        summary="ResNet-50 training with the setting that is never moved, over the same without it",
        roles=tuple(role("job", f"unmoved{index}", swaps=index % 2 == 1) for index in range(4)),
        arms=(SWAP,),
        targets=(Target("slowdown", "<=", 1.005), Target("memory_ratio", "<=", 1.02)),
    ),
    BusyEquals(
        name="swap-equals",
        summary="two busy training jobs of 16 GiB in 24 GiB: the part of their steps that is lost",
        roles=(role("one", "equals"), role("other", "equals")),
        arms=(SWAP,),
        room=ROOM,
        targets=(Target("lost", "<", 0.1),),
    ),
]
