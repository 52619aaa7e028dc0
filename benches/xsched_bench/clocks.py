"""The first GPU's clock and power over time, read through NVML. No scheduler wins back a lower clock."""

import contextlib
import ctypes
import statistics
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .stats import Window

LIBRARY = "libnvidia-ml.so.1"
PERIOD = 0.2
SM_CLOCK = 1
POWER_REASONS = 0x04 | 0x80
"""The software's power cap, and the hardware's brake."""
HEAT_REASONS = 0x20 | 0x40


@dataclass(frozen=True)
class Sample:
    moment: float
    mhz: int
    milliwatts: int
    reasons: int


class Clocks:
    def __init__(self) -> None:
        self.samples: list[Sample] = []

    @contextlib.contextmanager
    def sampling(self) -> Iterator[None]:
        enough = threading.Event()
        thread = threading.Thread(target=self._sample, args=[enough], daemon=True)
        thread.start()
        try:
            yield
        finally:
            enough.set()
            thread.join(1)

    def figures(self, windows: Sequence[Window]) -> dict[str, float]:
        """Means over the windows, or nothing if no sample lies in them."""
        within = [each for each in self.samples if any(w.start <= each.moment <= w.end for w in windows)]
        if not within:
            return {}
        return {
            "sm_mhz": statistics.fmean(each.mhz for each in within),
            "watts": statistics.fmean(each.milliwatts for each in within) / 1e3,
            "slowed_by_power": statistics.fmean(bool(each.reasons & POWER_REASONS) for each in within),
            "slowed_by_heat": statistics.fmean(bool(each.reasons & HEAT_REASONS) for each in within),
        }

    def _sample(self, enough: threading.Event) -> None:
        def call(name: str, *arguments: object) -> None:
            if status := getattr(nvml, name)(*arguments):
                raise OSError(f"{name} gave status {status}")

        device, reasons = ctypes.c_void_p(), ctypes.c_ulonglong()
        mhz, milliwatts = ctypes.c_uint(), ctypes.c_uint()
        try:
            nvml = ctypes.CDLL(LIBRARY)
            call("nvmlInit_v2")
            call("nvmlDeviceGetHandleByIndex_v2", 0, ctypes.byref(device))
            while not enough.wait(PERIOD):
                call("nvmlDeviceGetClockInfo", device, SM_CLOCK, ctypes.byref(mhz))
                call("nvmlDeviceGetPowerUsage", device, ctypes.byref(milliwatts))
                call("nvmlDeviceGetCurrentClocksThrottleReasons", device, ctypes.byref(reasons))
                self.samples.append(Sample(time.monotonic(), mhz.value, milliwatts.value, reasons.value))
        except (OSError, AttributeError) as error:
            print(f"no figures for the GPU's clock: {error}", file=sys.stderr)
