"""A PyTorch job that is held when it gets SIGTERM saves its checkpoint. It prints how long that took.

XSCHED_TEST_GPU=1 python3 -m pytest -s tests/gpu/test_checkpoint.py
"""

import json
import os
import select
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


def expect(job, line, seconds):
    assert select.select([job.stdout], [], [], seconds)[0], f"no {line!r} in {seconds} s"
    assert job.stdout.readline() == line + "\n"


@pytest.mark.parametrize(
    ("hold", "level"),
    [("none", 3), ("paused", 3), ("starved", 3), ("paused", 2), ("starved", 2), ("starved", 1)],
)
def test_it_saves_within_its_grace(tmp_path, hold, level):
    import torch

    folder = default_bin_dir().resolve()
    environment = base_environment() | {
        "LD_PRELOAD": str(folder / "libxsched.so"),
        "XSCHED_DOMAIN": str(tmp_path / "domain"),
        "XSCHED_REPORT": str(tmp_path / "report"),
        "XSCHED_MAX_LEVEL": str(level),
    }
    command = [sys.executable, Path(__file__).parent / "programs/torch_checkpoint.py", tmp_path / "saved.pt"]
    server = Worker(
        "the server", [str(folder / "bench-worker"), "cuda"], environment | {"XSCHED_PRIORITY": "10"}
    )
    job = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
    try:
        step = calibrated(server, Kernels(1, 0.005))
        expect(job, "training", 90)
        if hold == "paused":
            subprocess.run([folder / "xsched", "pause", str(job.pid)], env=environment, check=True)
        elif hold == "starved":
            start([server], step, 8)
        time.sleep(1.5)
        began = time.monotonic()
        job.terminate()
        expect(job, "saved", 30)
        print(f"\n{hold}, level {level}: saved {time.monotonic() - began:.2f} s after the signal")
        assert job.wait(30) == 0
        if hold == "starved":
            stop([server])
    finally:
        job.kill()
        server.discard()

    saved = torch.load(tmp_path / "saved.pt", map_location="cpu")
    assert {int(state["step"]) for state in saved["optimizer"]["state"].values()} == {saved["steps"]}
    reports = map(json.loads, (tmp_path / "report").read_text().splitlines())
    (report,) = (report for report in reports if report["pid"] == job.pid)
    assert report["commands"] > 1000 and report["level"] == level
