"""A language model that answers prompts as they arrive, beside a background job."""

import itertools
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from .. import stats
from ..arms import ALONE, Arm
from ..case import TIME_CAP, Run
from ..load import LEAD_IN, prepare
from ..results import Row
from ..stats import Requests
from ..worker import TIMEOUT, Worker, Workload
from .contention import Contention, Serve, compare

Prompt = tuple[float, int, int]
"""When a prompt arrives, its seed, and the number of tokens in its answer."""

FEWEST_TOKENS, MOST_TOKENS = 4, 16
SECONDS = 10
"""How long an arm is measured, unless the options say."""
WARM_UP: list[Prompt] = [(0.02 * index, index, 4) for index in range(5)]


@dataclass(frozen=True)
class Answer:
    arrival: float
    begun: float
    """The arrival, or the end of the answer before it if that is later."""
    first: float
    last: float
    tokens: list[int]


@dataclass(frozen=True, kw_only=True)
class Answers(Requests):
    """The latencies are those from each token to the next."""

    answers: list[Answer]


def generate(worker: Worker, model: Workload, prompts: Sequence[Prompt], limit: float) -> Answers:
    worker.send(op="generate", workload=model, prompts=prompts, limit=limit)
    reply = worker.receive(limit)
    reply["answers"] = [Answer(**answer) for answer in reply["answers"]]
    return Answers(**reply)


def arrivals(draw: random.Random, count: int, load: float, first: float, later: float) -> list[Prompt]:
    """A Poisson process, stretched so that a server that takes these times for tokens has just this load."""
    lengths = [draw.randint(FEWEST_TOKENS, MOST_TOKENS) for _ in range(count)]
    moments = list(itertools.accumulate(draw.expovariate(1) for _ in range(count)))
    services = [first + (length - 1) * later for length in lengths]
    stretch = (sum(services) / load - services[-1]) / moments[-1]
    return [(at * stretch, draw.getrandbits(32), n) for at, n in zip(moments, lengths, strict=True)]


@dataclass(frozen=True, kw_only=True)
class Language(Contention):
    load: float
    """The part of the time for which the server is busy when alone."""

    def set_up(self, run: Run) -> tuple[Serve, Workload]:
        server, options = self.roles[0], run.options
        model, step = prepare(run, ([server], self.timed(run, self.request)), (self.jobs, self.step))
        probe = generate(run.worker(ALONE, server), model, [(0, n, 8) for n in range(9)], TIMEOUT)
        first = statistics.median(answer.first - answer.begun for answer in probe.answers)
        later = statistics.median(probe.latencies)
        service = first + ((FEWEST_TOKENS + MOST_TOKENS) / 2 - 1) * later
        count = min(options.requests, (options.seconds or SECONDS) * self.load / service) / options.rounds
        draw = random.Random(options.seed)
        rounds = [
            arrivals(draw, max(1, round(count)), self.load, first, later) for _ in range(options.rounds)
        ]

        def serve(arm: Arm, index: int) -> Requests:
            worker, limit = run.worker(arm, server), 1 + TIME_CAP * rounds[index][-1][0]
            generate(worker, model, WARM_UP, LEAD_IN)
            return generate(worker, model, rounds[index], min(limit, run.allowance(arm)))

        return serve, step

    def judge(self, row: Row, rounds: Sequence[Requests], alone: Sequence[Requests]) -> float:
        """An arm that was cut short is compared with the same prompts alone."""
        pairs = [
            pair
            for served, baseline in zip(rounds, alone, strict=True)
            if isinstance(served, Answers) and isinstance(baseline, Answers)
            for pair in zip(served.answers, baseline.answers, strict=False)
        ]
        ours, theirs = zip(*pairs, strict=True)
        row.figures |= {"requests": len(pairs), "tokens": len(row.latencies)}
        row.figures |= compare(row.latencies, stats.latencies(alone))
        for name, since in (("first", "arrival"), ("unqueued", "begun")):
            waits, waits_alone = ([a.first - getattr(a, since) for a in each] for each in (ours, theirs))
            added = stats.percentile(waits, 99) - stats.percentile(waits_alone, 99)
            row.figures |= {**stats.percentiles_ms(waits, f"{name}_"), f"{name}_added_us": added * 1e6}
        if wrong := sum(answer.tokens != expected.tokens for answer, expected in pairs):
            row.problem = f"{wrong} of {len(pairs)} answers differ from those alone"
        return sum(answer.last - answer.begun for answer in theirs)
