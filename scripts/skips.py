"""Lists the tests that a log says were skipped, and fails if any of them is not allowed."""

import argparse
import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple


class Skip(NamedTuple):
    test: str
    why: str

    def matches(self, pattern: "Skip") -> bool:
        return fnmatchcase(self.test, pattern.test) and fnmatchcase(self.why, pattern.why)


PYTEST = re.compile(r"^SKIPPED \[(?P<count>\d+)\] (?P<test>[^:]+)(:\d+)?: (?P<why>.*)")
IGNORED = re.compile(r"^test (?P<test>.+?) \.\.\. (?P<why>ignored.*)")
FORMS = [
    PYTEST,
    re.compile(r"^XFAIL (?P<test>\S+)( - )?(?P<why>.*)"),
    # The Rust suites and the scripts. It may follow what another thread has written.
    re.compile(r"SKIPPED (?P<test>.+?): (?P<why>.*)"),
    IGNORED,
    # The benchmark.
    re.compile(r"^skipped (?P<test>.+?): (?P<why>.*)"),
]
# Each runner's closing line, and the form of the lines that should name as many tests as it counts.
TOTALS = {
    "cargo test": (re.compile(r"^test result: .* (\d+) ignored;", re.MULTILINE), IGNORED),
    "pytest": (re.compile(r"^.*?\b(\d+) skipped\b.* in [\d.]+s", re.MULTILINE), PYTEST),
}


def skips_in(log: str) -> Iterator[Skip]:
    lines = log.splitlines()
    for line in lines:
        if found := next(filter(None, (form.search(line) for form in FORMS)), None):
            yield Skip(found["test"], found["why"])
    for runner, (total, form) in TOTALS.items():
        named = sum(int(found.groupdict().get("count", 1)) for found in map(form.search, lines) if found)
        if (unnamed := sum(map(int, total.findall(log))) - named) > 0:
            yield Skip(runner, f"it counts {unnamed} more than it names")


def read_allowed(path: Path) -> list[Skip]:
    """Reads paragraphs that each have a comment, which gives the reason, and then lines of `TEST: WHY`."""
    allowed, has_reason = [], False
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            has_reason = bool(line.strip())
            continue
        test, _, why = line.partition(": ")
        if not why.strip("*"):
            sys.exit(f"{path}:{number}: give a test, a colon, and what it says when it is skipped")
        if not has_reason:
            sys.exit(f"{path}:{number}: say in a comment above why this may be skipped")
        allowed.append(Skip(test, why))
    return allowed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--allowed", type=Path, help="list only the skips that this file does not allow")
    arguments = parser.parse_args()
    try:
        allowed = read_allowed(arguments.allowed) if arguments.allowed else []
        skips = set(skips_in(arguments.log.read_text(errors="replace")))
    except OSError as error:
        sys.exit(str(error))
    listed = sorted(skip for skip in skips if not any(map(skip.matches, allowed)))
    for test, why in listed:
        print(f"SKIPPED {test}: {why}")
    if listed and arguments.allowed:
        sys.exit(f"{arguments.allowed} does not allow these skips: let the tests run, or list them there")
    return 0


if __name__ == "__main__":
    sys.exit(main())
