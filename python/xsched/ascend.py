"""HwQueues of Ascend streams."""

from __future__ import annotations

from ._library import make, u64
from ._types import HwQueueHandle, XResult

AclrtStream = int


class XSchedAscend:
    """The functions of xsched/ascend/hal.h."""

    @staticmethod
    def AclQueueCreate(stream: AclrtStream) -> tuple[XResult, HwQueueHandle]:
        """Takes a stream, and gives its HwQueue: the same one on each call."""
        return make("AclQueueCreate", u64(stream))
