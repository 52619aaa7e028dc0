"""The arithmetic of the cases on swap."""

import pytest

from xsched_bench.arms import ALONE, CHECKPOINT, SWAP
from xsched_bench.cases.swap import SWAP_CASES, step_figures, turn_figures
from xsched_bench.stats import Progress, Window
from xsched_bench.worker import BenchError


def taking_turns(turns: int, steps: int, step: float, move: float) -> list[Progress]:
    jobs, now = [Progress([]), Progress([])], 0.0
    for turn in range(turns):
        for _ in range(steps):
            now += step
            jobs[turn % 2].finished.append(now)
        now += move
    return jobs


@pytest.mark.parametrize("window", [Window(0, 100), Window(1.3, 17.2), Window(4.7, 21)])
def test_the_loss_does_not_depend_on_where_the_window_cuts_a_turn(window: Window) -> None:
    figures = turn_figures(taking_turns(6, 45, 0.1, 0.5), window, rate_alone=10)
    assert [figures[name] for name in ("lost", "turn_s", "gap_s")] == pytest.approx([0.1, 5, 0.5])


def test_slower_steps_count_as_lost() -> None:
    assert turn_figures(taking_turns(5, 40, 0.125, 0), Window(0, 100), 10)["lost"] == pytest.approx(0.2)


def test_a_job_that_keeps_the_card_is_no_success() -> None:
    with pytest.raises(BenchError, match="changed places only 1 times"):
        turn_figures(taking_turns(2, 400, 0.1, 0.5), Window(0, 100), 10)


def test_half_a_percent_shows_through_drift_and_a_stall() -> None:
    rounds = [[drift * each for each in (1, 1.005, 1, 1.005)] for drift in (0.1, 0.11, 0.12, 0.13, 0.14)]
    rounds[1][0] *= 3
    assert step_figures(rounds) == pytest.approx({"step_ms": 130, "slowdown": 1.005, "twins_percent": 0})


@pytest.mark.parametrize("has_peer", [True, False])
def test_a_trip_is_compared_with_the_copy_and_with_the_peer_if_that_ran(has_peer: bool) -> None:
    class Run:
        def interleave(self, *_: object) -> dict:
            peer = {"out_gb_s": 2, "in_gb_s": 5, "trip_s": 6, "first_trip_s": 8}
            ours = {"out_gb_s": 45, "in_gb_s": 30, "trip_s": 0.5, "first_trip_s": 2}
            arms = {ALONE: [{"out_gb_s": 50, "in_gb_s": 40}], CHECKPOINT: [peer], SWAP: [ours]}
            return {arm: its for arm, its in arms.items() if has_peer or arm != CHECKPOINT}

    row = SWAP_CASES[0].measure(Run())[-1]
    verdicts = {"out_of_copy >= 0.8": "met", "in_of_copy >= 0.8": "missed"}
    assert row.as_json()["targets"] == verdicts | ({"times_peer >= 10": "met"} if has_peer else {})
