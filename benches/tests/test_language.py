"""Prompts arrive at the stated load, queue as they would at a server, and are judged fairly."""

import random

import pytest

from xsched_bench import markdown, serving
from xsched_bench.cases.frameworks import language
from xsched_bench.cases.language import Answer, Answers, arrivals
from xsched_bench.results import Row


class Model:
    """Also the clock. A token takes a second."""

    now = 0.0

    def monotonic(self):
        self.now += 1e-5
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def tokens(self, seed, count):
        for index in range(count):
            self.now += 1
            yield seed + index

    def device_seconds(self):
        return []


@pytest.fixture
def answer(monkeypatch):
    model = Model()
    monkeypatch.setattr(serving, "time", model)

    def answer(prompts, limit=100):
        reply = serving.generate(model, prompts, limit)
        return Answers(**reply | {"answers": [Answer(**each) for each in reply["answers"]]})

    return answer


def judged(served, alone):
    row = Row("llm-40", "level3", latencies=served.latencies)
    return row, language(40).judge(row, [served], [alone])


@pytest.mark.parametrize("load", [0.1, 0.4, 0.7])
def test_arrivals_give_their_load(answer, load):
    served = answer(arrivals(random.Random(1), 300, load, first=1, later=1), limit=1e9)
    busy = sum(each.last - each.begun for each in served.answers)
    assert busy / served.seconds == pytest.approx(load, rel=0.03)


def test_the_first_token_counts_from_the_arrival_and_also_without_queueing(answer):
    served = answer([(1, 0, 4), (2, 0, 2), (20, 0, 2)])
    row, busy = judged(served, served)
    figures = [row.figures[name] for name in ("first_p99_ms", "unqueued_p99_ms", "p99_ms", "tokens")]
    assert (*figures, busy) == pytest.approx((4000, 1000, 1000, 5, 8), rel=1e-3)


def test_an_arm_that_was_cut_short_is_compared_with_the_same_prompts(answer):
    prompts = [(1, 0, 2), (10, 0, 9), (11, 0, 2)]
    row, busy = judged(answer(prompts, limit=2), answer(prompts))
    assert (row.figures["requests"], row.problem) == (1, None)
    assert (row.figures["first_added_us"] / 1e6, busy) == pytest.approx((0, 2), abs=1e-3)


def test_other_tokens_fail_the_arm_also_in_the_tables(answer):
    row, _ = judged(answer([(0, 1, 2), (0, 2, 2)]), answer([(0, 1, 2), (0, 3, 2)]))
    report = markdown.report([Row.of_runs([row])], {"card": "H100", "driver": "580"}, runs=1)
    assert report.startswith("H100 with driver 580. One run.")
    assert "| `llm-40` | failed | 2 |" in report
    assert "FAILED: 1 of 2 answers differ from those alone" in report
