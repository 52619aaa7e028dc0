"""What workers measure, and the arithmetic on it. Times are seconds on the monotonic clock."""

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Window:
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def stretches(self, seconds: float) -> list["Window"]:
        """The windows of that length within this one, 10 ms apart."""
        starts = (self.start + index / 100 for index in range(int((self.seconds - seconds) * 100) + 1))
        return [Window(start, start + seconds) for start in starts]


@dataclass(frozen=True)
class Requests(Window):
    latencies: list[float]
    device: list[float] = field(default_factory=list)
    """The device's own time for each, if it was asked for."""


@dataclass(frozen=True)
class Progress:
    finished: list[float]
    """When each step of a background job finished, in order."""

    def steps_by(self, moment: float) -> float:
        """A step under way counts by the part of its time that has passed."""
        done = bisect.bisect_right(self.finished, moment)
        if done in (0, len(self.finished)):
            return done
        previous, following = self.finished[done - 1 : done + 1]
        return done + (moment - previous) / (following - previous)

    def longest_gap(self, window: Window) -> float:
        """The longest time within the window in which no step finished."""
        first = bisect.bisect_right(self.finished, window.start)
        last = bisect.bisect_left(self.finished, window.end)
        moments = [window.start, *self.finished[first:last], window.end]
        return max(b - a for a, b in itertools.pairwise(moments))


def rate(spans: Sequence[tuple[Progress, Window]]) -> float:
    """Steps per second, within the windows only."""
    steps = sum(job.steps_by(window.end) - job.steps_by(window.start) for job, window in spans)
    return steps / sum(window.seconds for _, window in spans)


def latencies(rounds: Iterable[Requests]) -> list[float]:
    return [latency for requests in rounds for latency in requests.latencies]


def percentile(values: Sequence[float], percent: int) -> float:
    """Uses the nearest rank, so the result is one of the values."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def percentiles_ms(seconds: Sequence[float], prefix: str = "") -> dict[str, float]:
    return {f"{prefix}p{percent}_ms": percentile(seconds, percent) * 1e3 for percent in (50, 99)}
