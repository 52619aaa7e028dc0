"""HwQueues of CUDA streams."""

from __future__ import annotations

from ._library import make, u64
from ._types import HwQueueHandle, XResult

CUstream = int


class XSchedCuda:
    """The functions of xsched/cuda/hal.h."""

    @staticmethod
    def CudaQueueCreate(stream: CUstream) -> tuple[XResult, HwQueueHandle]:
        """Waits for the stream, and gives its HwQueue: the same one on each call."""
        return make("CudaQueueCreate", u64(stream))

    @staticmethod
    def CudaQueueGet(stream: CUstream) -> tuple[XResult, HwQueueHandle]:
        """Finds the HwQueue that the stream already has."""
        return make("CudaQueueGet", u64(stream))
