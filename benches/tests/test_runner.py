"""How the runner treats failures, repeats and variants."""

import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from xsched_bench.arms import LEVEL1, LEVEL2, LEVEL3, LEVELS, variant
from xsched_bench.case import Case, Options
from xsched_bench.cases.scale import ON_POCL, UserEvents
from xsched_bench.machine import Machine, Program
from xsched_bench.pool import Role
from xsched_bench.results import Target
from xsched_bench.runner import execute

WORKER = """
import json, os, sys
level = int(os.environ.get("XSCHED_MAX_LEVEL", 0))
for line in sys.stdin:
    fault = json.loads(line).get(f"level{level}")
    if fault == "crash":
        sys.exit(3)
    if fault != "hang":
        print(json.dumps({"pid": os.getpid(), **os.environ}), flush=True)
if level:
    with open(os.environ["XSCHED_REPORT"], "a") as report:
        print(json.dumps({"pid": os.getpid(), "commands": 1, "level": min(level, 2)}), file=report)
"""


class Scripted(Machine):
    """Its workers fail on request, and fall back from level 3 to 2."""

    library = Path(__file__)

    def command(self, program, scratch):
        return [
            "sh",
            "-c",
            'export LIBRARY=$LD_PRELOAD; unset LD_PRELOAD; exec "$@"',
            "sh",
            sys.executable,
            "-c",
            WORKER,
        ], {}


@dataclass(frozen=True, kw_only=True)
class Ping(Case):
    faults: dict

    def measure(self, run):
        def trial(arm, _):
            worker = run.worker(arm, self.roles[0])
            worker.send(**self.faults)
            # Only the worker that is told to hang may run into the timeout.
            return worker.receive(0 if self.faults.get(arm.name) == "hang" else 60)

        return [
            self.row(arm, {"share": 1 / self.faults.get("divisor", 1)}) for arm in run.interleave(trial, 1)
        ]


@dataclass(frozen=True, kw_only=True)
class Echo(Case):
    """Notes each arm's answer, and gives the seed as a figure."""

    heard: list

    def measure(self, run):
        def trial(arm, _):
            worker = run.worker(arm, self.roles[0])
            worker.send()
            self.heard.append((arm.name, worker.receive(60)))

        first = run.once("key", lambda: len(self.heard))
        return [self.row(arm, {"seed": run.options.seed, "first": first}) for arm in run.interleave(trial, 1)]


def echoes(arms, cases=1, runs=1):
    heard, roles, targets = [], (Role(Program.POCL, "only"),), (Target("seed", "<=", 2),)
    common = {"summary": "", "roles": roles, "arms": (LEVEL2,), "targets": targets, "heard": heard}
    plan = [(Echo(name=str(n), **common), arms) for n in range(cases)]
    return execute(plan, Scripted(Path(), None), Options(runs=runs)).rows, heard


def problems(arms, *faults, runs=1):
    """For each case, what became of each arm."""
    roles = (Role(Program.POCL, "only"),)
    cases = [Ping(name=str(n), summary="", roles=roles, arms=LEVELS, faults=f) for n, f in enumerate(faults)]
    rows = execute(
        [(case, arms) for case in cases], Scripted(Path(), None), Options(timeout=3, runs=runs)
    ).rows
    return [{row.arm: row.problem for row in rows if row.case == case.name} for case in cases]


def test_an_arm_that_crashed_is_tried_again_and_one_that_hung_is_not():
    first, second = problems([LEVEL1, LEVEL2], {"level1": "hang", "level2": "crash"}, {})
    assert first["alone"] is None
    assert "did not answer" in first["level1"]
    assert "status 3" in first["level2"]
    assert second == {"alone": None, "level1": "left out, since it hung in an earlier case", "level2": None}


def test_any_error_ends_only_its_case():
    first, second = problems([LEVEL2], {"divisor": 0}, {})
    assert "ZeroDivisionError" in first["alone"]
    assert second == {"alone": None, "level2": None}


def test_an_arm_that_ran_at_another_level_fails():
    assert problems([LEVEL2, LEVEL3], {}) == [
        {"alone": None, "level2": None, "level3": "level3/pocl/only ran at level 2"}
    ]


def test_an_arm_that_failed_sits_out_the_later_runs():
    (only,) = problems([LEVEL1, LEVEL2], {"level2": "crash"}, runs=2)
    assert only == {"alone": None, "level1": None, "level2": "level2/pocl/only ended with status 3"}


def test_runs_keep_their_workers_and_alternate_and_cases_share_a_run_s_baseline():
    rows, heard = echoes([LEVEL2], cases=2, runs=3)
    assert [arm for arm, _ in heard[:6]] == ["alone", "level2", "level2", "alone", "alone", "level2"]
    assert len({answer["pid"] for _, answer in heard}) == 2
    assert [row.values("first") for row in rows] == [[0, 2, 4]] * 4
    assert rows[-1].spread("seed") == "2 (1 to 3)"
    assert rows[-1].verdict_with_runs(rows[-1].targets[0]) == "met (runs that met it: 2 of 3)"


def test_a_variant_has_its_own_library_settings_and_domain_and_the_targets(tmp_path):
    (tmp_path / "other.so").touch()
    other = variant(f"other: LD_PRELOAD={tmp_path}/other.so, XSCHED_LOG=warn,xsched=debug,").like(LEVEL2)
    lower = variant("lower:XSCHED_MAX_LEVEL=1").like(LEVEL2)
    rows, heard = echoes([LEVEL2, other, lower])
    assert [(row.problem, bool(row.targets)) for row in rows] == [(None, False), *[(None, True)] * 3]
    seen = dict(heard)
    assert seen["other"]["LIBRARY"].split() == [str(tmp_path / "other.so")]
    assert seen["other"]["XSCHED_LOG"] == "warn,xsched=debug"
    assert [seen[arm]["XSCHED_MAX_LEVEL"] for arm in ("other", "lower")] == ["2", "1"]
    assert len({seen[arm]["XSCHED_DOMAIN"] for arm in ("level2", "other", "lower")}) == 3


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "not a name"),
        ("../up:A=1", "../up"),
        ("mps:A=1", "name of an arm"),
        ("a:fast", "fast"),
        ("a:xsched_cap=5", "capitals"),
        ("a:LD_PRELOAD=/no/such.so", "/no/such.so"),
        ("a:XSCHED_MAX_LEVEL=4", "1, 2 or 3"),
        ("a:XSCHED_DOMAIN=/tmp", "XSCHED_DOMAIN"),
    ],
)
def test_a_bad_variant_is_refused_by_name(text, named):
    with pytest.raises(ValueError, match=named):
        variant(text)


class Shell(Scripted):
    """In place of a C program it runs a script, which reports 5 commands and claims as many as it is told."""

    def compiled(self, name: str, folder: Path) -> Path:
        (folder / name).write_text(r"""#!/bin/sh
            [ -n "$XSCHED_REPORT" ] && [ "$1" = 0 ] && exec sleep 600
            echo "{\"cpu\": 1, \"commands\": {\"$$\": $1}}"
            echo "{\"pid\": $$, \"commands\": 5, \"level\": 2}" >>"${XSCHED_REPORT:-/dev/null}"
        """)
        (folder / name).chmod(0o755)
        return folder / name


def test_a_scale_case_fails_alone_at_its_time_limit_or_for_commands_that_the_library_missed() -> None:
    common = {"summary": "", "roles": ON_POCL, "arms": (LEVEL2,), "source": "script"}
    plan = [(UserEvents(name=str(size), size=size, **common), [LEVEL2]) for size in (0, 6, 5)]
    rows = execute(plan, Shell(Path(), None), Options(timeout=3, rounds=1)).rows
    assert [row.problem for row in rows if row.arm == "level2"] == [
        "level2/pocl/script did not answer in 3 s, the time limit, and was killed",
        "the library saw 5 of 6 commands of level2/pocl/script",
        None,
    ]
