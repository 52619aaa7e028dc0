"""What the PyTorch workloads share. They all use the default stream."""

import functools
import time
from collections.abc import Callable, Iterator

import torch

from ..serving import Marker, Workload

DEVICE = "cuda"


def stamp() -> torch.cuda.Event:
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event


class TorchWorkload(Workload):
    """Counts wrong results on the device, so that checking adds no wait."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        self.stream = torch.cuda.current_stream()
        self.faults = torch.zeros((), dtype=torch.int64, device=DEVICE)

    def finish(self) -> None:
        self.stream.synchronize()

    def markers(self) -> Iterator[Marker]:
        """The device stamps each step, since the host may be stuck in a launch when one ends."""
        origin = stamp()
        origin.synchronize()
        origin_time = time.monotonic()

        def wait(event: torch.cuda.Event) -> float:
            event.synchronize()
            return origin_time + float(origin.elapsed_time(event)) / 1e3

        return iter(lambda: functools.partial(wait, stamp()), None)

    def check(self) -> None:
        if faults := self.faults.item():
            raise RuntimeError(f"{type(self).__name__} gave {faults} wrong results")

    def rest(self) -> None:
        torch.cuda.empty_cache()


class Graph:
    """A function as a CUDA graph. Its timing events are nodes, so they open no gap for a rival."""

    def __init__(self, function: Callable[[], torch.Tensor], timed: bool) -> None:
        self._graph = torch.cuda.CUDAGraph()
        self._events = [torch.cuda.Event(enable_timing=True, external=True) for _ in range(2 * timed)]
        function()  # Libraries cannot set themselves up during a capture.
        # Each graph has its own stream: cuBLAS keeps a stream's workspace in its first graph's memory.
        with torch.cuda.graph(self._graph, stream=torch.cuda.Stream()):
            if timed:
                self._events[0].record()
            self.output = function()
            if timed:
                self._events[1].record()

    def replay(self) -> None:
        self._graph.replay()

    def device_seconds(self) -> list[float]:
        return [self._events[0].elapsed_time(self._events[1]) / 1e3] if self._events else []
