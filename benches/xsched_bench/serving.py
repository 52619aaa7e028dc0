"""The Python workers' end of the line protocol, which `benches/README.md` describes.

The device is untouched until the first command, so a worker started early is no one's rival.
"""

import collections
import gc
import itertools
import json
import multiprocessing
import select
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

Message = dict[str, Any]
Marker = Callable[[], float]
"""Waits for the work before it, and says when that ended."""

SPIN = 0.0005
"""Seconds before an arrival at which a server stops sleeping, so that no late timer counts as latency."""


class Request(ABC):
    @abstractmethod
    def submit(self) -> None:
        """Enqueues it once, without waiting."""

    @abstractmethod
    def finish(self) -> None:
        """Waits for all that was submitted."""

    def device_seconds(self) -> list[float]:
        """The device's time for the last request, if that was timed."""
        return []


class Workload(Request):
    """A request that can also be a step of background work."""

    is_large = False
    """Whether it is freed before the next workload is built: the workers of all arms share one GPU."""

    @abstractmethod
    def markers(self) -> Iterator[Marker]:
        """Each marker follows the work submitted before it was taken. Wait for them in order."""

    @abstractmethod
    def check(self) -> None:
        """Raises an error if a result was wrong."""

    def warm_up(self) -> None:
        self.submit()

    def rest(self) -> None:
        """Frees the memory that only running needs."""

    def tokens(self, seed: int, count: int) -> Iterator[int]:
        """A language model's answer to the prompt of that seed."""
        raise TypeError(f"{type(self).__name__} is no language model")


def reply(message: Message) -> None:
    print(json.dumps(message), flush=True)


def serve(workload: Request, pauses: Sequence[float], limit: float) -> Message:
    latencies, device = [], []
    start = time.monotonic()
    for pause in pauses:
        time.sleep(pause)
        arrival = time.monotonic()
        workload.submit()
        workload.finish()
        done = time.monotonic()
        latencies.append(done - arrival)
        device += workload.device_seconds()
        if done - start > limit:
            break
    return {"start": start, "end": time.monotonic(), "latencies": latencies, "device": device}


def stream(workload: Request, end: float) -> Message:
    """Makes one request after another, without a pause, until one ends after `end`."""
    moments = [time.monotonic()]
    while len(moments) == 1 or moments[-1] < end:
        workload.submit()
        workload.finish()
        moments.append(time.monotonic())
    return {"latencies": [b - a for a, b in itertools.pairwise(moments)], "finished": moments[1:]}


def generate(model: Workload, prompts: Sequence[tuple[float, int, int]], limit: float) -> Message:
    """Answers one prompt at a time, in order. Prompts arrive on time even while it is busy."""
    latencies, device, answers = [], [], []
    start = free_at = time.monotonic()
    for offset, seed, count in prompts:
        arrival = start + offset
        if (early := arrival - time.monotonic()) > SPIN:
            time.sleep(early - SPIN)
        while time.monotonic() < arrival:
            pass
        begun = max(arrival, free_at)
        tokens, moments = [], []
        for token in model.tokens(seed, count):
            moments.append(time.monotonic())
            tokens.append(token)
            device += model.device_seconds()
        free_at = moments[-1]
        latencies += [later - earlier for earlier, later in itertools.pairwise(moments)]
        answers.append(
            {"arrival": arrival, "begun": begun, "first": moments[0], "last": free_at, "tokens": tokens}
        )
        if free_at - start > limit:
            break
    return {"start": start, "end": free_at, "latencies": latencies, "device": device, "answers": answers}


def run_until_stopped(workload: Workload, depth: int) -> Message:
    """Submits steps until it is stopped, and waits only to keep at most `depth` of them in flight."""
    markers = workload.markers()
    in_flight: collections.deque[Marker] = collections.deque()
    finished = []
    reply_after = 1
    while True:
        workload.submit()
        in_flight.append(next(markers))
        if len(in_flight) > depth:
            finished.append(in_flight.popleft()())
            if len(finished) == reply_after:
                reply({})
        if select.select([sys.stdin], [], [], 0)[0]:
            line = sys.stdin.readline()
            if not line or json.loads(line)["op"] == "stop":
                break
            reply_after = len(finished) + depth + 1
    return {"finished": finished + [marker() for marker in in_flight]}


class Server:
    """Builds each workload when it is first named, and keeps it for later cases."""

    def __init__(self, kinds: Mapping[str, Callable[..., Workload]]) -> None:
        self._kinds = kinds
        self._built: dict[str, Workload] = {}

    def obey(self, command: Message) -> Message:
        if command["op"] == "children":
            return {"pids": [child.pid for child in multiprocessing.active_children()]}
        workload = self._workload(**command["workload"])
        if command["op"] == "serve":
            result = serve(workload, command["pauses"], command["limit"])
        elif command["op"] == "stream":
            result = stream(workload, command["end"])
        elif command["op"] == "generate":
            result = generate(workload, command["prompts"], command["limit"])
        else:
            result = run_until_stopped(workload, command["depth"]) if command["op"] == "start" else {}
            workload.rest()
        workload.check()
        return result

    def _workload(self, name: str, **arguments: int) -> Workload:
        key = repr((name, sorted(arguments.items())))
        if key not in self._built:
            if any(kept.is_large for kept in self._built.values()):
                self._built = {key: kept for key, kept in self._built.items() if not kept.is_large}
                gc.unfreeze()
                gc.collect()
            self._built[key] = self._kinds[name](**arguments)
            self._built[key].warm_up()
            gc.freeze()  # A full collection over a framework's objects would stall a request.
        return self._built[key]


def answer_commands(obey: Callable[[Message], Message]) -> None:
    try:
        for line in sys.stdin:
            reply(obey(json.loads(line)))
    except KeyboardInterrupt:
        sys.exit(130)
