"""Scenes give each member its settings, its figures and the targets that suit its arm."""

import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

from xsched_bench.__main__ import cases_named
from xsched_bench.arms import LEVEL1, LEVEL2, LEVEL3, NONE, Arm, variant
from xsched_bench.case import Options
from xsched_bench.cases.neighbours import member_figures, pauses
from xsched_bench.cases.scenes import DESKTOP, JOB, SCENES, SERVER
from xsched_bench.cast import Cast
from xsched_bench.machine import Machine, Program
from xsched_bench.results import Row
from xsched_bench.runner import Outcome, execute
from xsched_bench.stats import Window

WORKER = """
import json, os, sys
level, fault = int(os.environ.get("XSCHED_MAX_LEVEL", 0)), os.environ.get("FAULT")
child = os.getpid() + 10**7
for line in sys.stdin:
    command, reply = json.loads(line), {}
    if command["op"] == "play":
        if fault == "crash":
            sys.exit(3)
        took = 0.004 if level else 0.002
        finished = [command["script"]["start"] + took * step for step in range(1, 2000)]
        reply = {"latencies": [took], "finished": finished}
    elif command["op"] == "serve":
        reply = {"start": 0, "end": 1, "latencies": [0.02] * (8 if level else 10)}
    elif command["op"] == "children":
        reply = {"pids": [child]}
    print(json.dumps(reply), flush=True)
for pid in {"unseen": [], "child": [os.getpid()]}.get(fault, [os.getpid(), child]) if level else []:
    with open(os.environ["XSCHED_REPORT"], "a") as report:
        print(json.dumps({"pid": pid, "commands": 1, "level": level}), file=report)
"""


class Scripted(Machine):
    """Its workers are slower under the preload, and fail as `FAULT` says."""

    library = Path(__file__)

    def command(self, program: Program, scratch: Path) -> tuple[list[str], dict[str, str]]:
        return ["sh", "-c", 'unset LD_PRELOAD; exec "$@"', "sh", sys.executable, "-c", WORKER], {}


def play(name: str, arms: Sequence[Arm]) -> tuple[dict[str, Row], Outcome]:
    outcome = execute([(case, arms) for case in cases_named(name)], Scripted(Path(), None), Options())
    return {row.arm: row for row in outcome.rows}, outcome


def faulty(fault: str) -> Arm:
    return variant(f"{fault}:FAULT={fault}").like(LEVEL3)


def test_one_word_selects_the_scenes_and_each_has_targets_of_both_kinds() -> None:
    assert [case.name for case in cases_named("neighbours")] == [
        f"neighbours-{name}" for name in [*SCENES, "pipeline"]
    ]
    assert len(cases_named("pocl-neighbours")) == len(SCENES)
    assert all(cast.absolute_targets() and cast.relative_targets() for cast in map(Cast, SCENES.values()))


def test_pauses_are_spread_around_their_mean_unless_periodic() -> None:
    drawn = pauses(SERVER, "1")
    assert drawn == pauses(SERVER, "1") != pauses(SERVER, "2")
    assert (min(drawn), max(drawn)) == pytest.approx((0.002, 0.006), rel=0.02)
    assert pauses(DESKTOP, "1") == [pytest.approx(1 / 60, rel=1e-4)]


def test_a_stall_at_the_end_is_the_longest_step_and_only_work_within_the_window_counts() -> None:
    figures = member_figures(JOB, Window(10, 11), [0.25, 0.25, 1], [10.25, 10.5, 11.5])
    assert figures == pytest.approx({"longest_ms": 1000, "part": 2.5 * 0.020})


@pytest.mark.parametrize(
    ("scene", "targets"),
    [
        ("idle-top-notebook", ["notebook_p99_of_allowed <= 1", "job_of_owed >= 0.9"]),
        ("busy-top-notebook", ["top_server_p99_of_allowed <= 1"]),
        ("outsider-job", ["top_server_p99_of_allowed <= 1", "outside_job_of_owed >= 0.8"]),
        ("two-users-idle-tops", ["job1_of_owed >= 0.9", "job2_of_owed >= 0.9"]),
    ],
)
def test_only_those_with_nobody_busy_above_them_have_relative_targets(scene: str, targets: list[str]) -> None:
    assert list(map(str, Cast(SCENES[scene]).relative_targets())) == targets


@pytest.mark.parametrize(("none", "allowed"), [(2, 10), (20, 30)])
def test_a_short_request_is_allowed_half_as_much_again_or_10_ms(none: float, allowed: float) -> None:
    figures = Cast(SCENES["pair"]).relative_figures(
        {"top_server_p99_ms": allowed}, {"top_server_p99_ms": none}
    )
    assert figures == {"top_server_p99_of_allowed": 1}


@pytest.mark.parametrize(
    ("scene", "parts", "name", "owed"),
    [
        ("idle-top-notebook", {"notebook": 0.005, "job": 0.96}, "job", 0.96),
        ("idle-top-chatty", {"chatty": 0.02, "job": 0.9}, "job", 0.46),
        ("share-tokens", {"tokens": 0.4, "job": 0.5}, "job", 0.18),
        ("share-tokens", {"tokens": 0.4, "job": 0.5}, "tokens", 0.4),
        ("cap-tokens", {"tokens": 0.9}, "tokens", 0.45),
        ("outsider-job-busy-top", {"top_job": 0.5, "outside_job": 0.4}, "outside_job", 0.4),
    ],
)
def test_a_job_is_owed_its_rate_with_no_scheduler_or_its_fair_part_if_that_is_less(
    scene: str, parts: dict[str, float], name: str, owed: float
) -> None:
    none = {f"{n}_part": part for n, part in parts.items()} | {f"{n}_p99_ms": 1.0 for n in parts}
    figures = Cast(SCENES[scene]).relative_figures(none | {f"{name}_part": owed}, none)
    assert figures[f"{name}_of_owed"] == pytest.approx(1, rel=1e-3)


def test_level_3_has_the_absolute_targets_and_lower_levels_bring_in_no_scheduler_to_compare_with() -> None:
    rows, _ = play("neighbours-pair", [LEVEL2, LEVEL3])
    assert {arm: row.as_json()["targets"] for arm, row in rows.items()} == {
        "none": {},
        "level2": {"top_server_p99_of_allowed <= 1": "met"},
        "level3": {"top_server_p99_ms <= 2.35": "missed", "job_part >= 0.59": "met"},
    }
    assert list(play("neighbours-pair", [LEVEL3])[0]) == ["level3"]


def test_outsiders_have_no_preload_and_idle_members_are_scheduled() -> None:
    rows, outcome = play("neighbours-outsider-job-busy-top", [NONE, LEVEL1])
    assert [name.rpartition("-")[2] for name in outcome.reports] == ["top_job", "idle"]
    figures = rows["level1"].figures
    assert (figures["top_job_of_owed"], figures["outside_job_of_owed"]) == pytest.approx((0.5, 1))


def test_each_user_has_a_domain_and_no_two_scenes_share_one() -> None:
    two, other = (
        {role.domain for arm, role in case.worker_ids([LEVEL3]) if arm == LEVEL3}
        for name in ("neighbours-two-users", "neighbours-pair")
        for case in cases_named(name)
    )
    assert (len(two), len(other), two & other) == (2, 1, set())


def test_an_arm_that_crashed_or_ran_unscheduled_fails_alone() -> None:
    rows, _ = play("neighbours-outsider-job", [faulty("crash"), faulty("unseen"), LEVEL3])
    assert "status 3" in str(rows["crash"].problem)
    assert "ran unscheduled" in str(rows["unseen"].problem)
    assert rows["level3"].problem is None
    assert rows["level3"].figures["outside_job_part"] == pytest.approx(0.020 / 0.002)


def test_the_pipeline_is_compared_with_no_scheduler_and_its_consumer_must_be_scheduled() -> None:
    rows, _ = play("neighbours-pipeline", [LEVEL2, faulty("child")])
    assert rows["level2"].as_json()["targets"] == {"of_none >= 0.9": "missed"}
    assert rows["level2"].figures["of_none"] == pytest.approx(0.8)
    assert "ran unscheduled" in str(rows["child"].problem)
