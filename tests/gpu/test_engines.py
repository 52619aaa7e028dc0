"""The recipes for Ollama and vLLM, with the real engines. It prints the time from one token to the next.

    export XSCHED_TEST_GGUF=FILE XSCHED_TEST_MODEL=FOLDER
    XSCHED_TEST_GPU=1 python3 -m pytest -s tests/gpu/test_engines.py

`ollama` and `vllm` are taken from the path. Each needs a small model, such as SmolLM2-135M-Instruct:
Ollama a GGUF file, and vLLM a folder as Hugging Face has it.
"""

import contextlib
import json
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from engines import GIB, LIMIT, Engine, Ollama, Vllm
from swapping import wait_until

from xsched_bench.load import Kernels, calibrated
from xsched_bench.stats import percentiles_ms
from xsched_bench.worker import Worker, start, stop

pytestmark = pytest.mark.skipif(
    os.environ.get("XSCHED_TEST_GPU") != "1", reason="needs an NVIDIA GPU and XSCHED_TEST_GPU=1"
)

SIZE = f"{LIMIT // GIB}g"
WAYS = {
    "unloaded": [],
    "recipe": ["-p", "10", "--memory", SIZE, "--reserve", SIZE],
    "swapping": ["--swap"],
}
REQUESTS = 5


class Servers:
    """An engine in each of the ways. They start together, and a test fails only for those that it uses."""

    def __init__(self, engines: dict[str, Engine]) -> None:
        self.engines = engines
        with ThreadPoolExecutor(len(engines)) as threads:
            self._starts: dict[str, Future[None]] = {
                way: threads.submit(engine.warm_up) for way, engine in engines.items()
            }
        self.expected = self["unloaded"].complete()[0]

    def __getitem__(self, way: str) -> Engine:
        self._starts[way].result()
        return self.engines[way]

    def check_answers(self, way: str, scene: str) -> None:
        texts, gaps = zip(*(self[way].complete() for _ in range(REQUESTS)), strict=True)
        figures = percentiles_ms([gap for each in gaps for gap in each])
        print(
            f"\n{self[way].program} {scene}: a token in", {key: round(ms, 2) for key, ms in figures.items()}
        )
        assert set(texts) == {self.expected}


def show_logs(engines: dict[str, Engine]) -> None:
    for way, engine in engines.items():
        print(f"\n---- the end of {engine.card.folder}/engine.log ({way})\n{engine.log()[-4000:]}")


@pytest.fixture(scope="module", params=[Ollama, Vllm], ids=lambda kind: kind.program)
def servers(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Servers]:
    kind, began, failed = request.param, time.monotonic(), request.session.testsfailed
    if lacking := kind.lacks():
        pytest.skip(f"needs an NVIDIA GPU and {lacking}")
    with contextlib.ExitStack() as stack:
        engines, has_started = {}, False
        for way, flags in WAYS.items():
            engines[way] = kind(tmp_path_factory.mktemp(f"{kind.program}-{way}"), flags)
            stack.callback(engines[way].kill)
        try:
            servers, has_started = Servers(engines), True
            print(f"\n{kind.program} started in {time.monotonic() - began:.0f} s: {servers.expected!r}")
            yield servers
        finally:
            if not has_started or request.session.testsfailed > failed:
                show_logs(engines)


@contextlib.contextmanager
def job_beside(engine: Engine, launcher: Sequence[str]) -> Iterator[None]:
    """It always has 40 ms of kernels queued, and checks their results."""
    command = [*launcher, str(engine.card.command.with_name("bench-worker")), "cuda"]
    worker = Worker("the background job", command, engine.card.environment)
    try:
        start([worker], calibrated(worker, Kernels(10, 0.02)), 2)
        yield
        stop([worker])
        worker.hang_up()
        assert worker.wait() == 0
    finally:
        worker.discard()


def test_it_answers_the_same_beside_a_job_with_no_scheduler(servers: Servers) -> None:
    servers.check_answers("unloaded", "alone")
    with job_beside(servers["unloaded"], []):
        servers.check_answers("unloaded", "beside a job, with no scheduler")


def test_its_child_has_the_row(servers: Servers) -> None:
    engine = servers["recipe"]
    before = engine.row()
    servers.check_answers("recipe", "alone, under xsched")
    after = engine.row()
    print(engine.card.xsched("ps"))
    assert after["pid"] == before["pid"] != engine.process.pid
    assert after["priority"] == 10 and after["commands"] > before["commands"]


def test_it_sizes_itself_by_the_limit(servers: Servers) -> None:
    engine = servers["recipe"]
    (job,) = engine.listed("--memory")
    assert job["job_memory_limit_bytes"] == job["job_memory_reserve_bytes"] == LIMIT
    assert 0 < job["job_memory_peak_bytes"] <= LIMIT
    engine.check_size()
    assert "xsched[" not in engine.log(), "xsched has warned of something"


def test_a_job_beneath_is_held(servers: Servers) -> None:
    engine = servers["recipe"]

    def beneath() -> dict:
        (row,) = (row for row in json.loads(engine.card.xsched("ps", "--json")) if row["job"] == "train")
        return row

    with job_beside(engine, [str(engine.card.command), "run", "--name", "train", "--"]):
        before = beneath()
        servers.check_answers("recipe", "beside a job, under xsched")
        after = beneath()
        print(engine.card.xsched("ps"))
        assert after["device"] == engine.row()["device"]
        assert after["holds"] > before["holds"]
        wait_until(lambda: beneath()["commands"] > after["commands"], "the job beneath goes on")


def test_it_answers_the_same_after_a_swap(servers: Servers) -> None:
    engine = servers["swapping"]
    held = engine.row()
    assert held["movable_bytes"] > 0
    engine.card.swap(engine.program, held["movable_bytes"])
    print(f"\n{engine.program}: {held['movable_bytes'] >> 20} of {held['memory_bytes'] >> 20} MiB moved")
    engine.card.resume(engine.program)
    servers.check_answers("swapping", "after a swap")


def test_it_ends_and_leaves_no_row_or_reserve(servers: Servers) -> None:
    """Ollama first loses its runner, and starts another under the same reserve."""
    if isinstance(engine := servers["recipe"], Ollama):
        first = engine.row()["pid"]
        engine.unload()
        wait_until(lambda: not engine.listed(), "the runner has gone")
        assert [job["job_memory_reserve_bytes"] for job in engine.listed("--memory")] == [LIMIT]
        engine.complete()
        assert engine.complete()[0] == servers.expected
        assert engine.row()["pid"] != first
    with ThreadPoolExecutor(len(WAYS)) as threads:
        statuses = dict(zip(WAYS, threads.map(lambda way: servers[way].end(), WAYS), strict=True))
    assert statuses == dict.fromkeys(WAYS, 0)
    wait_until(lambda: not any(servers[way].listed("--memory") for way in WAYS), "the jobs have left")
