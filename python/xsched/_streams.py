"""From a framework's stream object to the driver's stream."""

from __future__ import annotations

import operator
from pathlib import Path
from typing import Any

from ._types import HwQueueHandle, XResult
from .ascend import XSchedAscend
from .cuda import XSchedCuda
from .hip import XSchedHip

_ATTRIBUTES = ("npu_stream", "cuda_stream", "ptr")  # torch_npu, PyTorch, CuPy
_CONSTRUCTORS = {
    b"/libcuda.so": XSchedCuda.CudaQueueCreate,
    b"/libamdhip64": XSchedHip.HipQueueCreate,
    b"/libascendcl": XSchedAscend.AclQueueCreate,
}
_DEFAULT_STREAMS = (0, 1, 2)  # null, legacy, per thread


def address_of(stream: Any) -> int:
    """The driver's handle of `stream`."""
    found = next((getattr(stream, name) for name in _ATTRIBUTES if hasattr(stream, name)), stream)
    if hasattr(found, "__cuda_stream__"):
        found = found.__cuda_stream__()[1]
    if not hasattr(found, "__index__"):
        raise TypeError(
            f"give a stream of PyTorch or CuPy, or a driver's handle as an integer, not {stream!r}"
        )
    address = operator.index(found)
    if address in _DEFAULT_STREAMS:
        raise ValueError("the default stream has its process's priority; leave `stream` out, or make another")
    if not 0 < address < 2**64:
        raise ValueError(f"{address} is no stream's handle")
    return address


def make_hw_queue(address: int) -> tuple[XResult, HwQueueHandle]:
    """The frameworks call AMD's streams CUDA streams too, so the driver that is loaded decides."""
    maps = Path("/proc/self/maps").read_bytes()
    loaded = (constructor for driver, constructor in _CONSTRUCTORS.items() if driver in maps)
    return next(loaded, XSchedCuda.CudaQueueCreate)(address)
