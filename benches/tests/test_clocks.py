"""The GPU's clock is read through a stand-in for NVML."""

import subprocess
import time

from xsched_bench import clocks
from xsched_bench.stats import Window

NVML = """
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned n, void **device) { *device = (void *)(1L << 40); return n; }
int nvmlDeviceGetClockInfo(void *device, int kind, unsigned *mhz) { *mhz = 1500; return kind != 1; }
int nvmlDeviceGetPowerUsage(void *device, unsigned *mw) { *mw = 650000; return device != (void *)(1L << 40); }
int nvmlDeviceGetCurrentClocksThrottleReasons(void *device, unsigned long long *why) { *why = 4; return 0; }
"""


def test_only_samples_within_the_windows_count(tmp_path, monkeypatch):
    library = tmp_path / "nvml.so"
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", library], input=NVML, text=True, check=True)
    monkeypatch.setattr(clocks, "LIBRARY", str(library))
    gpu, began = clocks.Clocks(), time.monotonic()
    with gpu.sampling():
        while not gpu.samples and time.monotonic() < began + 60:
            time.sleep(0.01)
    expected = {"sm_mhz": 1500, "watts": 650, "slowed_by_power": 1, "slowed_by_heat": 0}
    assert gpu.figures([Window(began, time.monotonic())]) == expected
    assert gpu.figures([Window(0, began)]) == {}
