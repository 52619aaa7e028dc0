"""Two streams of one PyTorch process: a server's requests, and a job of 100 us kernels that never pauses.

    xsched run -- python examples/two_streams.py

Prints the requests' latency alone, beside the job, and beside it once the streams have priorities.
"""

import collections
import gc
import math
import random
import threading
import time

import torch

REQUESTS = 300
LAYERS, WIDTH = 100, 2048
KERNEL_SECONDS, KERNELS_IN_A_STEP, STEPS_IN_FLIGHT = 100e-6, 50, 2


def give_priority(stream: torch.cuda.Stream, priority: int) -> None:
    """With XSched's calls. `xsched.set_priority(priority, stream=stream)` does the same."""
    from xsched import XPreemptLevel, XQueueCreateFlag, XResult, XSched
    from xsched.cuda import XSchedCuda

    def check(result: XResult) -> None:
        if result != XResult.kXSchedSuccess:
            raise RuntimeError(f"{result.name}: {XSched.XGetLastError()}")

    if not XSched.XIsPreloaded()[1]:
        raise RuntimeError("xsched is not preloaded; start this with `xsched run --`")
    result, hwq = XSchedCuda.CudaQueueCreate(stream.cuda_stream)
    check(result)
    result, xq = XSched.XQueueCreate(
        hwq, XPreemptLevel.kPreemptLevelBlock, XQueueCreateFlag.kQueueCreateFlagNone
    )
    check(result)
    check(XSched.XHintPriority(xq, priority))


class Server:
    """A request is one graph, so it needs the interpreter's lock only at its start and its end."""

    def __init__(self) -> None:
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        with torch.cuda.stream(self.stream):
            self.batch = torch.randn(WIDTH, WIDTH, dtype=torch.bfloat16, device="cuda")
            self.weights = torch.randn_like(self.batch) * (2 / WIDTH) ** 0.5
            self.expected = self._forward()
            self.faults = torch.zeros((), dtype=torch.int64, device="cuda")
        with torch.cuda.graph(self.graph, stream=self.stream):
            self.faults += (self._forward() != self.expected).any()

    def _forward(self) -> torch.Tensor:
        state = self.batch
        for _ in range(LAYERS):
            state = (state @ self.weights).tanh_()
        return state

    def submit(self) -> None:
        with torch.cuda.stream(self.stream):
            self.graph.replay()

    def finish(self) -> None:
        self.stream.synchronize()

    def check(self) -> None:
        with torch.cuda.stream(self.stream):
            if faults := self.faults.item():
                raise RuntimeError(f"{faults} requests gave wrong results")


class Job:
    """Counts in every word of an array, from a thread. PyTorch frees the interpreter's lock in each call."""

    def __init__(self) -> None:
        self.stream = torch.cuda.Stream()
        self.kernels = 0
        self.finished: list[float] = []
        """When each step ended."""
        self._going, self._enough = threading.Event(), threading.Event()
        with torch.cuda.stream(self.stream):
            trial = torch.zeros(1 << 26, dtype=torch.int32, device="cuda")
            times = [torch.cuda.Event(enable_timing=True) for _ in range(10)]
            for event in times:
                trial += 1
                event.record()
            self.stream.synchronize()
            seconds = min(times[n].elapsed_time(times[n + 1]) for n in range(9)) / 1e3
            size = math.ceil(len(trial) * KERNEL_SECONDS / seconds)
            self.words = torch.zeros(size, dtype=torch.int32, device="cuda")

    def start(self) -> None:
        self.finished = []
        self._going.clear()
        self._enough.clear()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        if not self._going.wait(60):
            raise RuntimeError("the job did not start")

    def stop(self) -> None:
        self._enough.set()
        self._thread.join()
        with torch.cuda.stream(self.stream):
            if (self.words != self.kernels).any():
                raise RuntimeError("the job lost or repeated a kernel")

    def _run(self) -> None:
        in_flight: collections.deque[torch.cuda.Event] = collections.deque()
        with torch.cuda.stream(self.stream):
            while in_flight or not self._enough.is_set():
                while len(in_flight) < STEPS_IN_FLIGHT and not self._enough.is_set():
                    for _ in range(KERNELS_IN_A_STEP):
                        self.words.add_(1)
                    self.kernels += KERNELS_IN_A_STEP
                    in_flight.append(self.stream.record_event())
                if in_flight:
                    in_flight.popleft().synchronize()
                    self.finished.append(time.monotonic())
                    self._going.set()


def p99(server: Server) -> float:
    pauses, latencies = random.Random(1), []
    for _ in range(REQUESTS):
        time.sleep(pauses.uniform(0.003, 0.009))
        arrival = time.monotonic()
        server.submit()
        server.finish()
        latencies.append(time.monotonic() - arrival)
    server.check()
    return sorted(latencies)[math.ceil(REQUESTS * 0.99) - 1]


def main() -> None:
    server, job = Server(), Job()
    gc.freeze()  # A full collection would hold the interpreter's lock for longer than a request takes.
    alone = p99(server)
    print(f"alone: p99 {alone * 1e3:.2f} ms")

    def beside_the_job(label: str) -> None:
        job.start()
        latency = p99(server)
        job.stop()
        rate = (len(job.finished) - 1) * KERNELS_IN_A_STEP / (job.finished[-1] - job.finished[0])
        print(f"{label}: p99 {latency * 1e3:.2f} ms, {latency / alone:.2f} times alone; {rate:.0f} kernels/s")

    beside_the_job("as equals")
    give_priority(server.stream, 10)
    give_priority(job.stream, 0)
    beside_the_job("with priorities")
    print("every result was right")


if __name__ == "__main__":
    main()
