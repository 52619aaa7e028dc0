"""Frameworks whose memory is moved to the host and back. It prints the figures, and fills the card.

    XSCHED_TEST_GPU=1 python3 -m pytest -s tests/gpu/test_swap.py

`XSCHED_TEST_LLAMA` names the folder with llama.cpp's `include` and `lib`, unless `llama-cli` is on the path.
"""

import os
import random
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest
from programs.stepping import STORE_BYTES
from swapping import PATIENCE, START_PATIENCE, Card, Job, Stepping, wait_until
from test_memory import ALLOCATORS, FILL, GIB, MIB

from xsched_bench.card import Outsider

pytestmark = pytest.mark.skipif(
    os.environ.get("XSCHED_TEST_GPU") != "1" or not all(map(find_spec, ["torch", "torchvision", "jax"])),
    reason="needs an NVIDIA GPU, XSCHED_TEST_GPU=1, PyTorch, torchvision and JAX",
)


def find_llama() -> Path | None:
    if named := os.environ.get("XSCHED_TEST_LLAMA"):
        return Path(named).resolve()
    program = shutil.which("llama-cli")
    prefix = Path(program).resolve().parents[1] if program else None
    return prefix if prefix and (prefix / "include/llama.h").exists() else None


LLAMA = find_llama()
FRAMEWORKS = {
    "torch-native": (["swap_torch.py", "training"], {}),
    "torch-expandable": (["swap_torch.py", "training"], ALLOCATORS["expandable"]),
    "torch-graphs": (["swap_torch.py", "graphs"], {}),
    "torch-compile": (["swap_torch.py", "compiled"], {}),
    "torch-multiprocessing": (["swap_torch.py", "shared"], {}),
    "torch-nccl": (["swap_torch.py", "collectives"], {}),
    "jax-pool": (["swap_jax.py"], {"XLA_CLIENT_MEM_FRACTION": "0.03"}),
    "jax-vmm": (["swap_jax.py"], {"XLA_PYTHON_CLIENT_ALLOCATOR": "vmm"}),
    "llama": (["swap_llama.py", str(LLAMA)], {}),
}
FIRST_STEPS, ENDLESS = 4, 10**9
COMMANDS, RIVALS = 10, 4
"""How often each program is moved by `xsched swap`, and by a rival."""
LEFT_BY_RIVAL = GIB
"""Less than any program holds, so that each must give some."""
RIVAL = f"""
taken = torch.empty(torch.cuda.mem_get_info()[0] - {LEFT_BY_RIVAL}, dtype=torch.uint8, device="cuda")
answer = int(taken.fill_(165)[-1])
"""
STORE = f"""
store = torch.randint(1 << 24, ({STORE_BYTES // 8},), device="cuda")
stored = int(store.sum())
"""
STORE_IS_RIGHT = "answer = int(store.sum()) == stored"
PRODUCT = "square = torch.ones(2048, 2048, device='cuda'); answer = float((square @ square)[0, 0])"


class Moved:
    """A program with the setting, and the same unloaded. Its first failure ends its part in the test."""

    def __init__(self, card: Card, name: str) -> None:
        self.card, self.name = card, name
        self.job, self.unloaded = (
            Stepping(card, name, flags, *FRAMEWORKS[name]) for flags in (["--swap"], [])
        )
        self.problem: str | None = None
        self.rivals_problem: str | None = None
        self.totals: list[int] = []

    def attempt(self, act: Callable[["Moved"], None]) -> None:
        try:
            if not self.problem:
                act(self)
        except Exception as error:
            self.problem = f"{act.__name__}: {error!r}"
            for program in (self.job, self.unloaded):
                program.show_stack()
                program.kill()

    def start(self) -> None:
        for program in (self.job, self.unloaded):
            program.go_to(FIRST_STEPS)
        for program in (self.unloaded, self.job):
            program.wait_for(FIRST_STEPS, START_PATIENCE)

    def goes_on(self) -> None:
        self.job.go_to(ENDLESS)
        self.job.wait_for(len(self.job.lines()) + 2)

    def move_by_command(self) -> None:
        draw = random.Random(self.name)
        self.goes_on()
        for _ in range(COMMANDS):
            time.sleep(draw.uniform(0, 0.1))  # Chooses a moment, and waits for nothing.
            self.card.swap(self.name, STORE_BYTES)
            self.card.resume(self.name)
            self.goes_on()
            self.unloaded.go_to(len(self.job.lines()))
        self.job.go_to(0)

    def catch_up(self) -> None:
        """The unloaded program must rest before the card is filled, since nobody would make room for it."""
        count = len(self.job.lines())
        self.unloaded.go_to(count)
        self.unloaded.wait_for(count)

    def has_given(self) -> None:
        assert self.card.bytes_of(self.name, "swapped_bytes") > 0, "the rival took nothing from it"

    def end(self) -> None:
        self.totals = [self.card.bytes_of(self.name, f"swapped_{way}_bytes_total") for way in ("out", "in")]
        self.job.end_at(0)
        self.unloaded.end_at(len(self.job.lines()))


def selected(request: pytest.FixtureRequest, test: Callable, parameter: str) -> list:
    items = [item for item in request.session.items if item.function is test]
    return [item.callspec.params[parameter] for item in items]


@pytest.fixture(scope="module")
def moved(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> dict[str, Moved]:
    """All the selected programs run at once, and the tests judge what they left behind."""
    names = selected(request, test_results_are_those_without_swap, "name")
    with Card(tmp_path_factory.mktemp("moved")) as card, ThreadPoolExecutor(len(names)) as threads:
        programs = {name: Moved(card, name) for name in names if LLAMA or name != "llama"}
        began = time.monotonic()

        def each(act: Callable[[Moved], None], done: str = "") -> None:
            list(threads.map(lambda program: program.attempt(act), programs.values()))
            if done:
                failed = [name for name, program in programs.items() if program.problem]
                print(f"\n{done} after {time.monotonic() - began:.0f} s; failed: {failed}", flush=True)

        rival = card.job("rival", "-p", "10")
        each(Moved.start, "started")
        each(Moved.move_by_command, "moved by command")
        each(Moved.catch_up)
        try:
            rival.answer()
            rival.run(PRODUCT)
            with Outsider() as ballast:
                ballast.leave(3 * GIB)
                for _ in range(RIVALS):
                    each(Moved.goes_on)
                    assert rival.run(RIVAL) == 165
                    each(Moved.has_given)
                    rival.run("del taken; torch.cuda.empty_cache()")
        except (Exception, pytest.fail.Exception) as error:  # The results so far can still be compared.
            rival.process.kill()
            for program in programs.values():
                program.rivals_problem = repr(error)
        each(Moved.goes_on, "moved by a rival")
        each(Moved.end, "ended")
    return programs


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_results_are_those_without_swap(moved: dict[str, Moved], name: str) -> None:
    if name not in moved:
        pytest.skip("needs llama.cpp with CUDA: XSCHED_TEST_LLAMA, or llama-cli on the path")
    program = moved[name]
    logs = f"with swap:\n{program.job.log()[-3000:]}\nunloaded:\n{program.unloaded.log()[-1500:]}"
    assert not program.problem, f"{program.problem}\n{logs}"
    ours, unloaded = program.job.lines(), program.unloaded.lines()
    print(f"\n{name}: {len(ours)} steps, GiB out and in: {[round(each / GIB, 1) for each in program.totals]}")
    differing = [step for step, pair in enumerate(zip(ours, unloaded, strict=True)) if pair[0] != pair[1]]
    assert not differing, f"{len(differing)} steps differ, from step {differing[0]}\n{logs}"
    assert not program.rivals_problem
    assert min(program.totals) > COMMANDS * STORE_BYTES


def started(*jobs: Job) -> tuple[Job, ...]:
    for job in jobs:
        job.answer()
    return jobs


def share(card: Card, variables: dict[str, str]) -> None:
    """Hands tensors over as a queue of `torch.multiprocessing` does, between jobs that can move apart."""
    names = ("one", "other")
    jobs = dict(
        zip(names, started(*(card.job(n, "--swap", variables=variables) for n in names)), strict=True)
    )
    for job in jobs.values():
        job.run("import pickle, torch.multiprocessing; from multiprocessing.reduction import ForkingPickler")
        job.run(STORE + "torch.cuda.empty_cache()")
    words = 40 * MIB
    for name, other in (names, names[::-1]):
        producer, consumer = jobs[name], jobs[other]
        producer.run(f"own = torch.arange({words}, device='cuda'); torch.cuda.synchronize()")
        card.swap(name, STORE_BYTES)  # What it exports has then been away once.
        card.resume(name)
        handle = producer.run("answer = bytes(ForkingPickler.dumps(own)).hex()")
        reply = consumer.attempt(f"lent = pickle.loads(bytes.fromhex('{handle}'))")
        if "does not support the pidfd" in reply.get("error", ""):
            pytest.skip("PyTorch needs pidfd_getfd to share expandable segments")
        assert "answer" in reply, (reply, consumer.log.read_text())
        card.swap(name, STORE_BYTES - 64 * MIB)  # An expandable segment may share a page with the store.
        assert consumer.run("answer = int(lent.add_(1).sum())") == words * (words + 1) // 2
        card.swap(other, STORE_BYTES - 64 * MIB)
        card.resume(name)
        assert producer.run("answer = int(own.neg_().sum())") == -words * (words + 1) // 2
        card.resume(other)
        assert consumer.run("answer = int(lent.sum())") == -words * (words + 1) // 2
    assert [job.run(STORE_IS_RIGHT) for job in jobs.values()] == [True, True]


def shared_tensors_stay_while_their_producer_is_out(card: Card) -> None:
    share(card, {})


def shared_expandable_segments_stay_too(card: Card) -> None:
    share(card, ALLOCATORS["expandable"])


def two_ranks_of_nccl_are_moved(card: Card) -> None:
    """NCCL allows two ranks on one GPU only if it takes them for two hosts. They then use sockets."""
    names = ("rank0", "rank1")
    ranks = started(*(card.job(name, "--swap", variables={"NCCL_HOSTID": name}) for name in names))
    for index, rank in enumerate(ranks):
        rank.start(f"""{STORE}
import torch.distributed as dist
dist.init_process_group("nccl", "file://{card.folder}/meeting", rank={index}, world_size=2)
part = torch.full(({4 * MIB},), {index + 1}, device="cuda")
""")
    started(*ranks)
    reduce, total = "dist.all_reduce(part); answer = int(part.sum())", 3 * 4 * MIB
    for out in [(), names, names[:1], names[1:]]:
        for name in out:
            card.swap(name, STORE_BYTES)
        for rank in ranks:  # A rank that is on the card now waits for one that is not.
            rank.start(reduce)
        for name in out:
            card.resume(name)
        assert [rank.answer() for rank in ranks] == [total] * 2
        total *= 2
    assert [rank.run(STORE_IS_RIGHT) for rank in ranks] == [True, True]


def a_job_exits_while_it_is_out(card: Card) -> None:
    jobs = started(
        *(card.job(name, "--swap", variables=ALLOCATORS[name]) for name in ("native", "expandable"))
    )
    for job in jobs:
        job.run(f"""{STORE}{PRODUCT}
pinned, graph = square.cpu().pin_memory(), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    product = square @ square
graph.replay()
""")
        card.swap(job.log.name, STORE_BYTES)
        job.process.stdin.close()
    assert [job.process.wait(PATIENCE) for job in jobs] == [0, 0]
    assert [job.told() for job in jobs] == [[], []]
    wait_until(lambda: card.xsched("ps", "--json").strip() == "[]", "the jobs have left the table")


def trainer_in(card: Card) -> Stepping:
    trainer = Stepping(card, "train", ["--swap"], ["torch_checkpoint.py", str(card.folder / "saved.pt")], {})
    trainer.wait_for(1, START_PATIENCE)
    return trainer


def assert_saves(card: Card, trainer: Stepping, judge: Job) -> None:
    began = time.monotonic()
    trainer.process.terminate()
    trainer.wait_for(2)
    print(f"\nsaved {time.monotonic() - began:.2f} s after the signal")
    assert trainer.process.wait(PATIENCE) == 0, trainer.log()
    assert judge.run(f"""
saved = torch.load("{card.folder}/saved.pt", map_location="cpu")
steps = {{int(state["step"]) for state in saved["optimizer"]["state"].values()}}
answer = [steps == {{saved["steps"]}}, all(bool(each.isfinite().all()) for each in saved["model"].values())]
""") == [True, True]


def a_trainer_that_was_told_out_saves_its_work(card: Card) -> None:
    judge, trainer = card.job("judge"), trainer_in(card)
    card.swap("train", 2 * GIB)
    assert_saves(card, trainer, *started(judge))


SCENES = [
    shared_tensors_stay_while_their_producer_is_out,
    shared_expandable_segments_stay_too,
    two_ranks_of_nccl_are_moved,
    a_job_exits_while_it_is_out,
    a_trainer_that_was_told_out_saves_its_work,
]
"""These need no small card, so they run at once, each in a domain of its own."""


@pytest.fixture(scope="module")
def played(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> dict[Callable, Future]:
    def play(scene: Callable[[Card], None], folder: Path) -> None:
        with Card(folder) as card:
            scene(card)

    scenes = selected(request, test_scene, "scene")
    with ThreadPoolExecutor(len(scenes)) as threads:
        return {scene: threads.submit(play, scene, tmp_path_factory.mktemp("scene")) for scene in scenes}


@pytest.mark.parametrize("scene", SCENES)
def test_scene(played: dict[Callable, Future], scene: Callable) -> None:
    played[scene].result()


@pytest.fixture
def ballast() -> Iterator[Outsider]:
    with Outsider() as outsider:
        outsider.leave(12 * GIB)
        yield outsider


@pytest.fixture
def card(tmp_path: Path, ballast: Outsider) -> Iterator[Card]:
    with Card(tmp_path) as card:
        yield card


def test_a_trainer_takes_its_room_back_to_save_its_work(card: Card) -> None:
    server, trainer = card.job("serve", "--swap", "-p", "10"), trainer_in(card)
    server.answer()
    server.run(STORE)
    server.run(
        "more = torch.empty(torch.cuda.mem_get_info()[0] - (1 << 29), dtype=torch.uint8, device='cuda')"
    )
    assert card.bytes_of("train", "swapped_bytes") > 2 * GIB
    assert_saves(card, trainer, server)
    assert card.bytes_of("serve", "swapped_out_bytes_total") > GIB
    assert server.run(STORE_IS_RIGHT)


def test_a_newcomer_starts_on_a_card_that_is_full(card: Card, ballast: Outsider) -> None:
    low, *newcomers = started(
        card.job("low", "--swap"), card.job("plain", "-p", "10"), card.job("swapping", "-p", "10", "--swap")
    )
    sums = "[int(each.view(torch.int64).sum()) for each in kept]"
    low.run("spare = torch.empty(1 << 28, dtype=torch.uint8, device='cuda')")
    low.run(FILL)
    low.run(f"del spare; torch.cuda.empty_cache(); [each.random_() for each in kept]; sums = {sums}")
    for newcomer in newcomers:
        low.run(FILL)
        assert ballast.free() < 64 * MIB
        assert newcomer.run(PRODUCT) == 2048
        away = card.bytes_of("low", "swapped_bytes")
        print(f"\n{newcomer.log.name} took {away // MIB} MiB for its context and cuBLAS")
        assert 0 < away < 3 * GIB
        newcomer.process.stdin.close()
        assert newcomer.process.wait(PATIENCE) == 0
        assert low.run(f"del kept[len(sums):]; torch.cuda.empty_cache(); answer = sums == {sums}")


def test_what_a_job_could_take_counts_as_free(card: Card, ballast: Outsider) -> None:
    middle, high, low = started(
        card.job("middle", "--swap"), card.job("high", "-p", "10"), card.job("low", "--priority=-10")
    )
    middle.run(STORE + "more = torch.ones(1 << 30, device='cuda'); torch.cuda.synchronize()")
    query = ["nvidia-smi", "-i", "0", "--query-gpu=memory.free", "--format=csv,noheader,nounits"]
    both = f"""
import subprocess
answer = [torch.cuda.mem_get_info()[0], int(subprocess.check_output({query}, timeout=20)) * {MIB}]
"""
    for job in (high, low):
        job.run("torch.cuda.mem_get_info()")

    def assert_free(job: Job, expected: int) -> None:
        assert job.run(both) == pytest.approx([expected] * 2, abs=128 * MIB), job.log.name

    free, movable = ballast.free(), card.bytes_of("middle", "movable_bytes")
    assert movable >= STORE_BYTES + 4 * GIB
    assert int(subprocess.check_output(query, timeout=PATIENCE)) * MIB == pytest.approx(free, abs=128 * MIB)
    assert_free(high, free + movable)
    assert_free(low, free)
    assert card.bytes_of("middle", "swapped_out_bytes_total") == 0

    card.swap("middle", movable)
    assert ballast.free() == pytest.approx(free + movable, abs=128 * MIB)
    assert card.held(middle)[0] == pytest.approx(card.held(middle)[1], abs=200 * MIB)
    assert_free(high, free + movable)
    card.resume("middle")

    high.run(f"taken = torch.empty({free + movable - 256 * MIB}, dtype=torch.uint8, device='cuda')")
    assert card.bytes_of("middle", "swapped_bytes") >= movable - 512 * MIB
    high.run("del taken; torch.cuda.empty_cache()")
    assert middle.run(STORE_IS_RIGHT)


def test_a_server_that_never_rests_gets_the_room_of_jobs_that_it_starves(
    card: Card, ballast: Outsider
) -> None:
    """Their queued work must end before their memory moves, though they are held."""
    server, *jobs = started(card.job("serve", "-p", "10"), *(card.job(name, "--swap") for name in ("a", "b")))
    keep_busy = f"""{PRODUCT}
import threading
steps, ends = [], threading.Event()
def work():
    with torch.cuda.stream(torch.cuda.Stream()):
        while not ends.is_set():
            steps.append(float([(square @ square).sum() for _ in range(200)][-1]))
thread = threading.Thread(target=work)
thread.start()
"""
    for job in jobs:
        job.run(STORE + "more = torch.ones(1 << 29, device='cuda')" + "\n" + keep_busy)
    server.run(keep_busy)
    wait_until(lambda: server.run("answer = len(steps)") > 10, "the server is at work")
    began = time.monotonic()
    server.run(f"taken = torch.empty({ballast.free() + 4 * GIB}, dtype=torch.uint8, device='cuda')")
    print(f"\nthe busy server got 4 GiB after {time.monotonic() - began:.2f} s")
    assert all(card.bytes_of(job.log.name, "swapped_bytes") > 0 for job in jobs)
    server.run("del taken; torch.cuda.empty_cache()")
    for job in (server, *jobs):
        assert job.run("ends.set(); thread.join(); answer = sorted(set(steps))") == [2048.0**3]
    assert [job.run(STORE_IS_RIGHT) for job in jobs] == [True, True]
