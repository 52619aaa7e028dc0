"""What torchrun starts under `xsched run` is one job. The test prints the rates that it has seen.

XSCHED_TEST_GPU=1 python3 -m pytest -s tests/gpu/test_torchrun.py
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

from xsched_bench.load import Kernels, calibrated
from xsched_bench.machine import base_environment, default_bin_dir
from xsched_bench.worker import Worker, start, stop

pytestmark = pytest.mark.skipif(
    os.environ.get("XSCHED_TEST_GPU") != "1" or not find_spec("torch"),
    reason="needs an NVIDIA GPU, XSCHED_TEST_GPU=1 and PyTorch",
)


class Job:
    def __init__(self, folder):
        self.folder, self.bin_dir = folder, default_bin_dir().resolve()
        self.environment = base_environment() | {
            "XSCHED_DOMAIN": str(folder / "domain"),
            "XSCHED_HISTORY": str(folder / "history"),
        }
        launcher = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--nproc-per-node=2",
            "--master-addr=127.0.0.1",
        ]
        script = Path(__file__).parent / "programs/torch_workers.py"
        self.process = subprocess.Popen(
            [self.bin_dir / "xsched", "run", "--", *launcher, script, folder],
            env=self.environment | {"GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, *words):
        command = [self.bin_dir / "xsched", *words]
        return subprocess.run(
            command, env=self.environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def rows(self):
        return [row for row in json.loads(self.ask("ps", "--json")) if row["job"] == "torch_workers.py"]

    def steps(self):
        return min(
            (self.folder / rank).stat().st_size if (self.folder / rank).exists() else 0 for rank in "01"
        )

    def advance(self, steps):
        goal, deadline = self.steps() + steps, time.monotonic() + 90
        while self.steps() < goal:
            assert time.monotonic() < deadline and self.process.poll() is None, self.ask("ps", "-l")
            time.sleep(0.01)

    def measure(self, what):
        """Returns the job's part of the device, in percent."""
        self.advance(5)
        totals = lambda: (time.monotonic(), self.steps(), sum(row["device_seconds"] for row in self.rows()))  # noqa: E731
        before = totals()
        time.sleep(3)
        seconds, steps, used = (now - then for now, then in zip(totals(), before, strict=True))
        print(f"\n{what}: {steps / seconds:.1f} steps a second, {100 * used / seconds:.1f}% of the device")
        assert steps > 0
        return 100 * used / seconds

    @contextlib.contextmanager
    def rival(self, priority):
        preload = {"LD_PRELOAD": str(self.bin_dir / "libxsched.so"), "XSCHED_PRIORITY": str(priority)}
        worker = Worker("the rival", [str(self.bin_dir / "bench-worker"), "cuda"], self.environment | preload)
        try:
            yield worker, calibrated(worker, Kernels(1, 0.002))
        finally:
            worker.discard()


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path)
    yield job
    if job.process.poll() is None:
        for row in job.rows():
            os.kill(row["pid"], signal.SIGKILL)
        job.process.kill()


def test_two_workers_have_one_cap_one_share_one_grace_and_one_row_of_history(job):
    job.advance(10)
    first, second = job.rows()
    assert first["job_id"] == second["job_id"] and first["level"] == second["level"] == 3
    job.measure("alone")

    job.ask("set", "torch_workers.py", "--cap", "20")
    assert job.measure("under a cap of 20") < 25
    job.ask("set", "torch_workers.py", "--cap", "100")

    with job.rival(priority=10):
        job.measure("beneath an idle leader")

    job.ask("policy", "share")
    with job.rival(priority=0) as (rival, step):
        start([rival], step, 8)
        assert job.measure("against a job of one, under share") < 55
        stop([rival])

    job.ask("pause", first["job_id"])
    assert [row["state"] for row in job.rows()] == ["paused"] * 2
    job.process.terminate()
    saved = [line for line in job.process.communicate(timeout=60)[0].splitlines() if line.startswith("saved")]
    assert len(saved) == 2 and saved[0] == saved[1]

    (ended,) = (row for row in json.loads(job.ask("history", "--json")) if row["job"] == "torch_workers.py")
    assert ended["job_id"] == first["job_id"] and ended["device_seconds"] > 1
