"""The arms under MPS, and the cases with a latency target, on scripted workers and a scripted daemon."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from xsched_bench import card, mps, serving
from xsched_bench.__main__ import make_plan, selection
from xsched_bench.arms import LATENCY, MPS_CAP, promise, variant
from xsched_bench.case import Options
from xsched_bench.cases import CASES
from xsched_bench.cases.slack import within
from xsched_bench.machine import Machine, Program
from xsched_bench.results import Row
from xsched_bench.runner import execute
from xsched_bench.stats import Window

WORKER = """
import json, os, sys, time
given = os.environ.get
level, cap = int(given("XSCHED_MAX_LEVEL", 0)), int(given("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", 100))
took = 0.0024 if given("XSCHED_LATENCY") else 0.003 if given("CUDA_MPS_CLIENT_PRIORITY") else 0.002
for line in sys.stdin:
    command, reply, now = json.loads(line), {}, time.monotonic()
    with open(given("HEARD"), "a") as heard:
        print(json.dumps({**command, "at": now, **os.environ}), file=heard)
    if command["op"] in ("play", "stream"):
        if given("FAULT"):
            sys.exit(3)
        finished = [now + took * step for step in range(1, 6000)]
        reply = {"latencies": [took] * len(finished), "finished": finished}
    elif command["op"] == "serve":
        reply = {"start": now, "end": now + 1, "latencies": [took if command["pauses"][0] else 0.02] * 9}
    elif command["op"] == "stop":
        step = 0.01 * (100 / cap if "name" in workload else 1)
        reply = {"finished": [now - 20 + step * index for index in range(4000)]}
    workload = command.get("workload")
    print(json.dumps(reply), flush=True)
if level:
    with open(given("XSCHED_REPORT"), "a") as report:
        print(json.dumps({"pid": os.getpid(), "commands": 1, "level": level}), file=report)
"""
CONTROL = """#!/bin/sh
cd "$CUDA_MPS_PIPE_DIRECTORY"
if [ "$1" = -f ]; then echo $$ >pid; touch control; exec sleep 600; fi
read -r command
if [ "$command" = quit ]; then kill "$(cat pid)"; else echo 1234; fi
"""
CLIENT = """
import json, os, sys
from xsched_bench import outsider

class Driver:
    cuDevicePrimaryCtxRetain = cuCtxSetCurrent = lambda *_: 0

    def cuDeviceGetAttribute(self, count, attribute, device):
        cap = int(os.environ.get("SEEN_CAP") or os.environ.get("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", 100))
        count._obj.value = {16: 132 * cap // 200 * 2}[attribute]

outsider.driver = Driver
outsider.answer_commands(outsider.obey)
"""


class Scripted(Machine):
    """A server takes 2 ms, 2.4 with a target, and otherwise 3 under MPS.

    A cap slows a PyTorch job. The Rust worker's steps take as long as before, since they shrink with it.
    """

    library = Path(__file__)

    def lacks(self, program: Program) -> None:
        return None

    def command(self, program: Program, scratch: Path) -> tuple[list[str], dict[str, str]]:
        return ["sh", "-c", 'unset LD_PRELOAD; exec "$@"', "sh", sys.executable, "-c", WORKER], {}


MACHINE = Scripted(Path(), None)
Heard = list[dict[str, Any]]
Bench = Callable[..., tuple[dict[str, Row], Heard]]


@pytest.fixture
def bench(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Bench:
    """Gives the rows of the last case by arm, and each command with its worker's variables."""
    (tmp_path / mps.CONTROL).write_text(CONTROL)
    (tmp_path / mps.CONTROL).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("HEARD", str(tmp_path / "heard"))
    monkeypatch.setenv(MPS_CAP, "7")
    monkeypatch.setattr("xsched_bench.cases.contention.AFTER_LOADING", 0)
    real = card.Worker
    monkeypatch.setattr(
        card, "Worker", lambda name, _, given: real(name, [sys.executable, "-c", CLIENT], given)
    )

    def bench(cases: str, *variants: str, short: bool = True) -> tuple[dict[str, Row], Heard]:
        chosen = {name: arms for each in cases.split() for name, arms in selection(each).items()}
        plan = make_plan(chosen, list(map(variant, variants)), MACHINE)
        rows = execute(plan, MACHINE, Options(rounds=1, short=short)).rows
        heard = list(map(json.loads, (tmp_path / "heard").read_text().splitlines()))
        return {row.arm: row for row in rows}, heard

    return bench


def verdicts(rows: dict[str, Row]) -> dict[str, Any]:
    return {
        arm: row.problem or row.as_json()["targets"]
        for arm, row in rows.items()
        if row.problem or row.targets
    }


def variables(heard: Heard, op: str, *names: str) -> list[tuple[str | None, ...]]:
    return [tuple(map(command.get, names)) for command in heard if command["op"] == op]


def test_capped_arms_are_wherever_mps_is_and_run_unasked_in_the_headline_cases() -> None:
    for case in CASES:
        names, unasked = ({arm.name for arm in arms} for arms in (case.arms, case.default_arms()))
        assert ({"mps25", "mps50"} <= names) == ("mps" in names)
        if "mps" in names:
            assert ({"mps25", "mps50"} <= unasked) == (case.headline or "latency" in case.name)


def test_only_jobs_are_capped_their_smaller_steps_count_for_less_and_each_mps_arm_is_a_rival(
    bench: Bench,
) -> None:
    rows, heard = bench("empty-kernel:mps,mps25,mps50,level3")
    names = ("CUDA_MPS_CLIENT_PRIORITY", MPS_CAP)
    assert variables(heard, "start", *names)[1:4] == [("1", None), ("1", "25"), ("1", "50")]
    assert set(variables(heard, "serve", *names)) == {(None, None), ("0", None)}
    backgrounds = [rows[arm].figures["background"] for arm in ("mps", "mps25", "mps50")]
    assert backgrounds == pytest.approx([1, 32 / 132, 0.5])
    rivals = {f"p99_of_{arm} < 1": "met" for arm in ("mps", "mps25", "mps50")}
    assert verdicts(rows) == {"level3": {"p99_ms <= 0.35": "missed", **rivals}}


def test_a_cap_that_is_not_in_force_fails_its_arm_alone(
    bench: Bench, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("SEEN_CAP", "100")
    rows, _ = bench("latency-graphs:mps,mps25")
    assert verdicts(rows) == {"mps25": "a job under MPS's cap of 25% sees 100% of the SMs"}


def test_only_the_server_gets_a_target_and_a_variant_is_held_to_its_own(bench: Bench) -> None:
    rows, heard = bench("latency-llm:none,priority,level2,level3", f"tight:{LATENCY}=1.1x", "broken:FAULT=1")
    assert variables(heard, "stream", "XSCHED_PRIORITY", "XSCHED_MAX_LEVEL", LATENCY) == [
        *[(None, None, None)] * 2,
        ("10", "3", None),
        ("10", "2", "1.5x"),
        *(("10", "3", latency) for latency in ("1.5x", "1.1x", "1.5x")),
    ]
    assert set(variables(heard, "start", "XSCHED_PRIORITY", LATENCY)) == {(None, None)}
    assert verdicts(rows) == {
        "level2": {"p99_ratio <= 1.5": "met"},
        "level3": {"p99_ratio <= 1.5": "met", "background >= 0.28": "met"},
        "tight": {"p99_ratio <= 1.1": "missed"},
        "broken": "broken/pytorch/latency-1.5x ended with status 3",
    }
    figures = [rows["level3"].figures[name] for name in ("p50_ms", "p99_ratio", "rate_of_alone")]
    assert figures == pytest.approx([2.4, 1.2, 1 / 1.2])


def test_xsched_under_mps_is_compared_with_the_best_cap_that_keeps_its_target(bench: Bench) -> None:
    rows, heard = bench("latency-graphs:mps12,mps25,mps50,mps50-xsched", f"loose:{LATENCY}=2x,{MPS_CAP}=25")
    names = ("XSCHED_MAX_LEVEL", "CUDA_MPS_CLIENT_PRIORITY", MPS_CAP, LATENCY)
    assert variables(heard, "stream", *names)[-2:] == [("2", "0", None, "1.25x"), ("2", "0", None, "2x")]
    assert variables(heard, "start", *names)[-2:] == [("2", "1", "50", None), ("2", "1", "25", None)]
    # No fixed cap keeps 1.25, and all keep 2.
    assert [rows[arm].figures["over_best_cap"] for arm in ("mps50-xsched", "loose")] == pytest.approx(
        [0.5, -0.25]
    )
    assert verdicts(rows)["mps50-xsched"] == {"p99_ratio <= 1.25": "met", "over_best_cap >= 0": "met"}


def test_without_all_fixed_caps_there_is_no_verdict_on_the_best(bench: Bench) -> None:
    rows, _ = bench("latency-graphs:mps25,mps50-xsched")
    assert verdicts(rows) == {"mps50-xsched": {"p99_ratio <= 1.25": "met"}}


def test_cases_with_one_load_share_trials_and_the_server_runs_a_second_longer_than_it_is_measured(
    bench: Bench,
) -> None:
    rows, heard = bench("latency-3.5ms:none,level3 latency-10ms:none,level3", short=False)
    plays = [command for command in heard if command["op"] == "play"]
    assert [play.get(LATENCY) for play in plays] == [None, None, "3.5ms", "10ms"]
    assert plays[-1]["workload"]["kernels"] == 20
    assert plays[-1]["script"]["end"] - plays[-1]["script"]["start"] == pytest.approx(1 + 10 + 0.25)
    assert rows["level3"].figures["requests"] == pytest.approx(10 / 0.0024, abs=2)


def test_what_ended_before_the_window_is_left_out_and_a_stall_at_either_end_counts() -> None:
    streamed = within(Window(10, 12), [3, 2, 0.5, 0.5, 5, 9], [8.5, 10.5, 11, 11.5, 16.5, 25.5])
    assert (streamed.latencies, streamed.per_second) == (
        [2, 0.5, 0.5, 5],
        pytest.approx((0.25 + 2 + 0.1) / 2),
    )
    assert within(Window(10, 12), [4], [13]).latencies == [4]


def test_a_stream_has_no_pauses_and_ends_with_the_request_under_way(monkeypatch: pytest.MonkeyPatch) -> None:
    class Seconds(serving.Request):
        now = 0.0

        def submit(self) -> None:
            self.now += 0.25

        def finish(self) -> None:
            self.now += 0.75

        def monotonic(self) -> float:
            return self.now

    monkeypatch.setattr(serving, "time", request := Seconds())
    assert serving.stream(request, 2.5) == {"latencies": [1, 1, 1], "finished": [1, 2, 3]}


@pytest.mark.parametrize(
    ("text", "target"), [("1.3X", "p99_ratio <= 1.3"), (" 800 us", "p99_ms <= 0.8"), (".1s", "p99_ms <= 100")]
)
def test_a_target_is_read_as_it_is_typed(text: str, target: str) -> None:
    assert str(promise(text)) == target


@pytest.mark.parametrize("setting", [f"{LATENCY}=2", f"{LATENCY}=", f"{MPS_CAP}=0", f"{MPS_CAP}=half"])
def test_a_bad_target_or_cap_is_refused_by_name(setting: str) -> None:
    with pytest.raises(ValueError, match=setting.partition("=")[0]):
        variant(f"a:{setting}")
