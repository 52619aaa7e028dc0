"""Builds the workspace for debugging, and runs the Rust tests of one tier. scripts/test calls it.

Most tests wait for most of their time, so this runs more of them at once than `cargo test` would. Unlike
cargo it leaves LD_LIBRARY_PATH alone, so a program that links the release library never gets the debug one.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

LIST = Path("tests/only-with-all")
# These load the whole machine, so each runs by itself, with a test for each core.
HEAVY = {"drill", "programs", "scale", "sharing"}
CORES = len(os.sched_getaffinity(0))
RESULT = re.compile(r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored;", re.MULTILINE)


class Suite(NamedTuple):
    name: str
    program: Path
    folder: Path
    tests: list[str]


def build() -> Iterator[Suite]:
    """One call of cargo builds the tests and what they run, so each dependency is compiled once."""
    command = ["cargo", "build", "--locked", "--workspace", "--lib", "--bins", "--tests"]
    built = subprocess.run([*command, "--message-format=json-render-diagnostics"], stdout=subprocess.PIPE)
    if built.returncode != 0:
        sys.exit("the build failed")
    for message in map(json.loads, built.stdout.splitlines()):
        if message["reason"] == "compiler-artifact" and message["profile"]["test"]:
            target, program = message["target"], Path(message["executable"])
            name = target["name"] if target["kind"] == ["test"] else os.path.relpath(target["src_path"])
            listing = subprocess.check_output([program, "--list"], text=True).splitlines()
            tests = [line.removesuffix(": test") for line in listing if line.endswith(": test")]
            yield Suite(name, program, Path(message["manifest_path"]).parent, tests)


def files_of_no_suite(suites: Sequence[Suite]) -> list[Path]:
    """The files with tests that no `mod` line or target reaches. Only loom's have a build of their own."""
    # The compiler lists a program's sources beside it, as a rule for make.
    rules = (suite.program.with_suffix(".d").read_text() for suite in suites)
    compiled = {Path(word).resolve() for rule in rules for word in rule.split() if word.endswith(".rs")}
    files = (file for manifest in Path().glob("*/Cargo.toml") for file in manifest.parent.rglob("*.rs"))
    return sorted(
        file
        for file in files
        if file.resolve() not in compiled
        and "#[test]" in file.read_text()
        and not file.is_relative_to("sched-core/tests/loom")
    )


def run(suite: Suite, tests: Sequence[str], threads: int) -> tuple[bool, str]:
    """Whether exactly these tests ran and none failed, and what to show."""
    done = subprocess.run(
        [suite.program, "--exact", *tests],
        cwd=suite.folder,
        env={"RUST_TEST_THREADS": str(threads), **os.environ},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    output = f"suite {suite.name}{done.stdout}"
    results = RESULT.findall(output)
    if not results or sum(map(int, results[-1])) != len(tests):
        return (
            False,
            f"{output}\nERROR {suite.name} ended with status {done.returncode} before its last test\n",
        )
    return done.returncode == 0, output


def run_all(jobs: Sequence[tuple[Suite, list[str]]], suites_at_once: int, threads: int) -> bool:
    passed = True
    pool = ThreadPoolExecutor(suites_at_once)
    try:
        for future in as_completed([pool.submit(run, *job, threads) for job in jobs]):
            succeeded, output = future.result()
            print(output, end="", flush=True)
            passed &= succeeded
    finally:
        pool.shutdown(cancel_futures=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help=f"also run the tests that {LIST} names")
    everything = parser.parse_args().all

    # The largest go first, so that none of them is left to run alone at the end.
    suites = sorted(build(), key=lambda suite: (-len(suite.tests), suite.name))
    names = [f"{suite.name}::{test}" for suite in suites for test in suite.tests]
    patterns = [line for line in LIST.read_text().splitlines() if line and not line.startswith("#")]
    listed = {pattern: [name for name in names if fnmatchcase(name, pattern)] for pattern in patterns}
    left_out = set() if everything else {name for matches in listed.values() for name in matches}

    jobs = []
    for suite in suites:
        if tests := [test for test in suite.tests if f"{suite.name}::{test}" not in left_out]:
            jobs.append((suite, tests))
    print(f"running {len(names) - len(left_out)} of {len(names)} Rust tests", flush=True)
    # The tests that only --all runs compute more and wait less.
    threads = max(3 if everything else 4, CORES // 2)
    passed = run_all([job for job in jobs if job[0].name not in HEAVY], 2, threads)
    passed &= run_all([job for job in jobs if job[0].name in HEAVY], 1, CORES)

    mistakes = [f"{LIST}: no test is named {pattern}" for pattern, matches in listed.items() if not matches]
    mistakes += [
        f"{file}: no suite is built from it, so its tests never run" for file in files_of_no_suite(suites)
    ]
    for mistake in mistakes:
        print(f"ERROR {mistake}")
    return 0 if passed and not mistakes else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
