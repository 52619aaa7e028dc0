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
        ("JOB PRI\na 0\nb 1\n\nEnd\n", "JOB PRI\nb 1\na 0\n\nEnd\n", True),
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


def test_a_transcript_is_the_page_with_new_output() -> None:
    page = "# Top\n```console\n$ a\n{}$ b\n{}...\n```\nText.\n```console\n$ a\n{}```\n"
    old = page.format("1\n", "2\n", "")
    outputs = dict(zip(pages.steps(old), ["", "new\nmore\n", "3\n4"], strict=True))
    assert pages.with_outputs(old, outputs) == page.format("", "new\n", "3\n4\n")


def test_the_usual_table_may_lose_a_column_but_not_its_states() -> None:
    narrow = "PID JOB PRI STATE COMMAND\n9 a.py 10 running python a…\n"
    assert pages.agrees(*pages.common_columns(TABLE, narrow))
    assert not pages.agrees(*pages.common_columns(TABLE, narrow.replace("running", "held")))
    assert not pages.agrees(*pages.common_columns(TABLE, "PID JOB PRI\n9 a.py 10\n"))
    assert not pages.agrees(*pages.common_columns(TABLE, f"{narrow}\nOutside the domain:\n"))


@pytest.mark.parametrize(
    ("console", "complaint"),
    [
        ("$ word=kept\n$ echo \\\n  $word\nlost\n", "printed:\nkept\n"),
        ("$ false | true\n", "ended with 1"),
        ("$ false > a.log &\n$ tail -n 1 a.log\nready\n", "waited in vain until a.log has grown"),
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
