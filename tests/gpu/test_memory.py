"""Frameworks under limits and reserves. It prints the figures, and one test fills the card for a moment.

XSCHED_TEST_GPU=1 python3 -m pytest -s tests/gpu/test_memory.py
"""

import json
import os
import select
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from xsched_bench.machine import base_environment, default_bin_dir

pytestmark = pytest.mark.skipif(
    os.environ.get("XSCHED_TEST_GPU") != "1" or not all(map(find_spec, ["torch", "jax", "cupy"])),
    reason="needs an NVIDIA GPU, XSCHED_TEST_GPU=1, PyTorch, JAX and CuPy",
)

MIB, GIB = 2**20, 2**30
TRAIN = """
import torch
model = torch.nn.Sequential(*(torch.nn.Conv2d(64, 64, 3, padding=1) for _ in range(8))).cuda()
optimizer, batch = torch.optim.Adam(model.parameters()), torch.randn(64, 64, 128, 128, device="cuda")
for _ in range(3):
    model(batch).square().mean().backward()
    optimizer.step()
square = torch.randn(8192, 8192, device="cuda")
square @ square
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    product = square @ square
graph.replay()
torch.cuda.synchronize()
"""
TRIM = "del batch, product, graph; torch.cuda.synchronize(); torch.cuda.empty_cache()"
JAX = "import jax, jax.numpy as jnp; x = jnp.ones((8192, 8192)); answer = float((x @ x)[0, 0])"
FILL = """
import torch
kept, size = globals().get("kept", []), 2**32
while size >= 2**21:
    try:
        kept.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        size //= 2
answer = sum(tensor.numel() for tensor in kept)
"""
ALLOCATORS = {
    "native": {},
    "expandable": {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    "async": {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
}
FRAMEWORKS = {f"torch-{name}": (variables, [TRAIN, TRIM]) for name, variables in ALLOCATORS.items()} | {
    "jax": ({}, [JAX]),
    "jax-growing": ({"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}, [JAX]),
    "cupy": (
        {},
        [
            "import cupy; x = cupy.ones((16384, 16384)); y = cupy.fft.fft(x @ x); float(y[0, 0].real)",
            "del y; cupy.get_default_memory_pool().free_all_blocks()",
        ],
    ),
}


class Job:
    """A Python under `xsched run` that does as it is told."""

    def __init__(self, card, name, flags, variables):
        self.log = card.folder / name
        script = Path(__file__).parent / "programs/evaluate.py"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [card.command, "run", "--name", name, *flags, "--", sys.executable, script],
                env=card.environment | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def start(self, code):
        print(json.dumps(code), file=self.process.stdin, flush=True)

    def reply(self):
        assert select.select([self.process.stdout], [], [], 120)[0], "it hangs"
        return json.loads(self.process.stdout.readline() or pytest.fail(self.log.read_text()))

    def attempt(self, code):
        self.start(code)
        return self.reply()

    def run(self, code):
        reply = self.attempt(code)
        assert "answer" in reply, (reply, self.log.read_text())
        return reply["answer"]

    def told(self):
        return [line for line in self.log.read_text().splitlines() if line.startswith("xsched")]


class Card:
    def __init__(self, folder):
        self.folder, self.command, self.jobs = folder, default_bin_dir().resolve() / "xsched", []
        inherited = {
            name: value for name, value in base_environment().items() if not name.startswith("XLA_PYTHON")
        }
        self.environment = inherited | {"XSCHED_DOMAIN": str(folder / "domain")}

    def job(self, name, *flags, variables=None):
        self.jobs.append(Job(self, name, flags, variables or {}))
        return self.jobs[-1]

    def xsched(self, *arguments):
        return subprocess.check_output([self.command, *arguments], env=self.environment, text=True)

    def held(self, job):
        """By xsched's account, and by NVML."""
        (row,) = (row for row in json.loads(self.xsched("ps", "--json")) if row["pid"] == job.process.pid)
        query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
        listed = dict(
            map(int, line.split(",")) for line in subprocess.check_output(query, text=True).splitlines()
        )
        return row["memory_bytes"], listed[job.process.pid] * MIB


@pytest.fixture
def card(tmp_path):
    card = Card(tmp_path)
    yield card
    for job in card.jobs:
        job.process.kill()
        job.process.communicate()


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_the_account_agrees_with_nvml(card, name):
    variables, steps = FRAMEWORKS[name]
    job = card.job(name, variables=variables)
    for step in steps:
        job.run(step)
        ours, nvml = card.held(job)
        print(f"\n{name}: {ours / MIB:.0f} MiB, and by NVML {nvml / MIB:.0f}")
        assert abs(ours - nvml) <= max(200 * MIB, 0.03 * nvml)
    assert job.told() == []


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_pytorch_fills_its_limit_and_goes_on(card, allocator):
    job = card.job("train", "--memory", "8g", variables=ALLOCATORS[allocator])
    job.run("from torch import cuda")
    free, *totals = job.run("answer = [*cuda.mem_get_info(), cuda.get_device_properties(0).total_memory]")
    assert totals == [8 * GIB] * 2 and free == 8 * GIB - card.held(job)[1]
    got, nvml = job.run(FILL), card.held(job)[1]
    print(f"\n{allocator}: told of {free / MIB:.0f} MiB, got {got / MIB:.0f}, by NVML {nvml / MIB:.0f}")
    assert 8 * GIB - 32 * MIB <= nvml <= 8 * GIB and got > 0.98 * free
    (line,) = job.told()
    assert "limit of 8 GiB" in line

    card.xsched("set", "train", "--memory", "9g")
    assert abs(job.run(FILL) - got - GIB) <= 64 * MIB
    job.run("kept.clear(); cuda.empty_cache()")
    job.run(TRAIN)
    assert card.held(job)[1] <= 9 * GIB


def test_jax_with_default_settings_starts_inside_a_limit(card):
    job = card.job("jax", "--memory", "8g")
    assert job.run(JAX) == 8192
    pool = job.run("answer = jax.devices()[0].memory_stats()['bytes_limit']")
    print(f"\nJAX in 8 GiB: a pool of {pool / MIB:.0f} MiB, by NVML {card.held(job)[1] / MIB:.0f}")
    assert pool == 6 * GIB and card.held(job)[1] <= 8 * GIB
    assert job.told() == []


def test_a_managed_pool_is_under_the_limit(card):
    job = card.job("managed", "--memory", "2g")
    job.run("""
import ctypes as c
cuda, context, pool, at = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_void_p(), c.c_uint64()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0), cuda.cuCtxSetCurrent(context)
""")
    managed_on_device = "c.byref(pool), (c.c_int * 2)(1, 0), 2"
    assert job.run(f"answer = cuda.cuMemGetDefaultMemPool({managed_on_device})") == 0
    allocate = f"answer = cuda.cuMemAllocFromPoolAsync(c.byref(at), c.c_size_t({GIB}), pool, None)"
    before = card.held(job)[0]
    assert [job.run(allocate), card.held(job)[0] - before >= GIB] == [0, True]
    assert job.run("first = c.c_uint64(at.value); " + allocate) == 2
    assert job.run("cuda.cuMemFreeAsync(first, None); " + allocate) == 0


def test_nvidia_smi_in_the_job_shows_its_card(card):
    job = card.job("notebook", "--memory", "8g")
    free = job.run(
        "import torch; x = torch.ones(2**28, device='cuda'); answer = torch.cuda.mem_get_info()[0]"
    )
    output = "import subprocess; answer = subprocess.check_output({!r}.split(), text=True)".format
    query = output(
        "nvidia-smi -i 0 --query-gpu=memory.total,memory.free,memory.used --format=csv,noheader,nounits"
    )
    assert [int(number) * MIB for number in job.run(query).split(",")] == [8 * GIB, free, 8 * GIB - free]
    assert "8192MiB" in job.run(output("nvidia-smi"))
    assert "8192 MiB" in job.run(output("nvidia-smi -q -d MEMORY"))


@pytest.mark.parametrize("reserve", ["none", "8g"])
def test_a_server_survives_endless_growth_only_with_a_reserve(card, reserve):
    server, training = card.job("serve", "-p", "10", "--reserve", reserve), card.job("train")
    server.run("import torch")
    first = training.run(FILL)
    request = "answer = torch.ones(6 * 2**28, device='cuda').mean().item(); torch.cuda.empty_cache()"
    if reserve == "none":
        assert "out of memory" in server.attempt(request)["error"]
        print("\n" + server.told()[0])
        assert "train" in server.told()[0]
        return
    for _ in range(50):
        training.start(FILL)
        assert server.run(request) == 1
        assert training.reply()["answer"] <= first + 64 * MIB
    print(f"\n50 requests were served beside {first / GIB:.1f} GiB of training\n{training.told()[0]}")
    assert server.told() == [] and "serve" in training.told()[0]
