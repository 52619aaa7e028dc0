"""That every guide is run, and that a wrong page fails."""

import contextlib
import re
from pathlib import Path

import pages
import pytest
import reader as module
from reader import CHECKOUT, GUIDES, HERE, Reader

RUN_IN_RUST = {"kubernetes.md": CHECKOUT / "tests/tests/sharing"}
TABLE = " PID  JOB  PRI  STATE     MEM  COMMAND\n4107  a.py  10  running  7.4G  python a.py\n"


def test_every_guide_is_run() -> None:
    def is_run(page: Path) -> bool:
        if suite := RUN_IN_RUST.get(page.name):
            return any(f"guides/{page.name}" in file.read_text() for file in suite.rglob("*.rs"))
        test = HERE / f"test_{page.stem}.py"
        return test.exists() and "reader.follow(" in test.read_text()

    assert not [page.name for page in GUIDES.glob("*.md") if not is_run(page)]


@pytest.mark.parametrize(
    ("shown", "printed", "agrees"),
    [
        (TABLE, TABLE.replace("4107", "   9").replace("7.4G", "0"), True),
        (TABLE, TABLE.replace("running", "held"), False),
        (TABLE, TABLE.replace("10  running", "11  running"), False),
        (TABLE, TABLE.replace("MEM", "OUT"), False),
        (TABLE, TABLE + TABLE.splitlines()[1], False),
        ("took 1m10s, or 36%, and 2 GiB\n", "took 650ms, or 7%, and 620 MiB\n", True),
        ("j3f09a1c27be4 on 5d2c91\n", "j8c41d07e95a2 on 123456\n", True),
        ("p50: 2.1 ms\n", "p99: 2.1 ms\n", False),
        ("", "a warning\n", False),
        ("first\n...\nlast\n", "first\nsecond\nthird\nlast\n", True),
        ("first\n...\nlast\n", "first\nsecond\n", False),
    ],
)
def test_only_chance_may_differ(shown: str, printed: str, agrees: bool) -> None:
    assert pages.agrees(shown, printed) == agrees


@pytest.mark.parametrize(
    ("console", "complaint"),
    [
        ("$ word=kept\n$ echo \\\n  $word\nlost\n", "printed:\nkept\n"),
        ("$ false | true\n", "ended with 1"),
        ("$ exit\n", "the shell ended"),
        ("$ echo 'xsched[7]: odd' > a.log\n", "the page does not show: xsched[7]: odd"),
        ("$ xsched run -- true\n", "the library saw work only of set()"),
    ],
)
def test_a_wrong_page_fails(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, console: str, complaint: str
) -> None:
    monkeypatch.setattr(module, "TRANSCRIPTS", tmp_path / "transcripts")
    page = tmp_path / "page.md"
    page.write_text(f"# A guide\n\n```console\n{console}```\n")
    with (
        contextlib.closing(Reader(page, tmp_path)) as reader,
        pytest.raises(AssertionError, match=re.escape(complaint)),
    ):
        reader.follow(works={"true"})
