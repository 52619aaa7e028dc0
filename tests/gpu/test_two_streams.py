"""The example with two streams computes rightly while one is held. The benchmark judges its latency.

XSCHED_TEST_GPU=1 python3 -m pytest -s tests/gpu/test_two_streams.py
"""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from catalog import ALONE
from running import Place

from xsched_bench.machine import ROOT, Machine, default_bin_dir

pytestmark = pytest.mark.skipif(
    os.environ.get("XSCHED_TEST_GPU") != "1" or not find_spec("torch"),
    reason="needs an NVIDIA GPU, XSCHED_TEST_GPU=1 and PyTorch",
)


def test_the_job_is_held_for_the_server_and_both_are_right(tmp_path):
    place = Place(Machine(default_bin_dir().resolve(), None), tmp_path, "two-streams", ALONE)
    run = subprocess.run(
        [sys.executable, ROOT / "examples/two_streams.py"],
        env=place.environment | {"PYTHONPATH": str(ROOT / "python")},
        capture_output=True,
        text=True,
        timeout=120,
    )
    print(run.stdout, place.reports())
    assert run.returncode == 0 and "xsched[" not in run.stderr, run.stderr[-3000:]
    assert run.stdout.endswith("every result was right\n")
    (report,) = (report for report in place.reports() if report["commands"])
    assert report["commands"] > 1000 and report["holds"] > 0
