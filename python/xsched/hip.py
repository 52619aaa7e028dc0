"""HwQueues of HIP streams."""

from __future__ import annotations

from ._library import make, u64
from ._types import HwQueueHandle, XResult

hipStream_t = int


class XSchedHip:
    """The functions of xsched/hip/hal.h."""

    @staticmethod
    def HipQueueCreate(stream: hipStream_t) -> tuple[XResult, HwQueueHandle]:
        """Waits for the stream, and gives its HwQueue: the same one on each call."""
        return make("HipQueueCreate", u64(stream))
