"""Follows a guide as its reader would.

tests/guides/test_NAME.py runs docs/guides/NAME.md, through the fixture `reader`:

    def test_the_guide(reader: Reader) -> None:
        reader.follow(works={"serve.py", "train.py"})

A command must succeed, and print what the page shows, but for the matters of chance in `pages.CHANCE`. One
that only looks is repeated until it does, so the page itself says which state to wait for. With
XSCHED_TEST_GPU=1 the programs are the real ones, and a difference fails the test only at its end.
"""

import getpass
import json
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pages
from terminal import Terminal

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent
GUIDES = CHECKOUT / "docs/guides"
STANDINS = HERE / "standins"
TARGET = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target")
BUILT = Path(os.environ.get("XSCHED_BIN_DIR", TARGET / "release")).resolve()
TRANSCRIPTS = Path(os.environ.get("XSCHED_TEST_TRANSCRIPTS", TARGET / "guides"))
ON_GPU = os.environ.get("XSCHED_TEST_GPU") == "1"
# Seconds after which a command counts as hung, or a state as never coming. It is no statement about speed.
PATIENCE = 90
LOOKS = re.compile(r"(sudo )?(xsched (ps|why|history)|ollama ps|squeue|tail|cat|grep)\b")


class Reader:
    """Change `environment`, `wrapper` and `chance`, and add programs, before the first command."""

    def __init__(self, page: Path, scratch: Path) -> None:
        self.page = page.read_text()
        self.scratch = scratch
        self.folder = scratch / "work"
        self.wrapper: Sequence[str] = ()
        # The pages' output is root's.
        self.chance = [*pages.CHANCE, rf"\b(root|{re.escape(getpass.getuser())})\b"]
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("XSCHED_", "STANDIN_"))
        } | {
            "PATH": f"{scratch / 'bin'}:{os.environ['PATH']}",
            "NO_COLOR": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "XSCHED_CONFIG": "/dev/null",
            "XSCHED_DOMAIN": str(scratch / "domain"),
            "XSCHED_HISTORY": "off",
        }
        self.worked: set[str] = set()
        self._transcript = TRANSCRIPTS / page.name
        self._terminal: Terminal | None = None
        self._faults: list[str] = []
        self._lines_at_last_change: dict[str, int] = {}

        for name in ("work", "bin", "lib", "python"):
            (scratch / name).mkdir()
        (self.folder / "examples").symlink_to(CHECKOUT / "examples")
        (scratch / "bin/xsched").symlink_to(BUILT / "xsched")
        self.add_program("python", f'exec {shlex.quote(sys.executable)} "$@"')
        self._prepend("PYTHONPATH", CHECKOUT / "python")
        if not ON_GPU:
            self._use_standins()

    def _prepend(self, variable: str, path: Path) -> None:
        self.environment[variable] = ":".join(filter(None, [str(path), self.environment.get(variable)]))

    def _use_standins(self) -> None:
        (self.scratch / "lib/libcuda.so.1").symlink_to(BUILT / "libstandin_cuda.so")
        (self.scratch / "lib/libnvidia-ml.so.1").symlink_to(BUILT / "libstandin_nvml.so")
        (self.scratch / "python/torch.py").symlink_to(STANDINS / "torch.py")
        self._prepend("LD_LIBRARY_PATH", self.scratch / "lib")
        self._prepend("PYTHONPATH", self.scratch / "python")
        self.environment["LD_PRELOAD"] = str(BUILT / "libstandin_ioctl.so")
        self.environment["STANDIN_DIR"] = str(self.scratch)

    def add_program(self, name: str, script: str) -> None:
        """Puts a script for bash first on the PATH."""
        program = self.scratch / "bin" / name
        program.write_text(f"#!/bin/bash\n{script}\n")
        program.chmod(0o755)

    def blocks(self, language: str) -> list[str]:
        """The page's blocks in that language, such as the files that its reader writes."""
        return [block["text"] for _, block in pages.blocks(self.page, language)]

    def run(self, command: str) -> tuple[int, str]:
        """Runs a command in the guide's shell, and returns its status and output."""
        self._terminal = self._terminal or Terminal(self.folder, self.environment, self.wrapper)
        return self._terminal.run(command, PATIENCE)

    def wait_until(self, what: str, holds: Callable[[], object]) -> None:
        end = time.monotonic() + PATIENCE
        while not holds():
            _, jobs = self.run("jobs -n")
            if re.search(r"^\[\d+\].  Exit ", jobs, re.M) or time.monotonic() > end:
                raise AssertionError(f"waited in vain until {what}\n{self._scene()}")
            time.sleep(0.1)

    def _scene(self) -> str:
        """What helps to tell why a test has failed."""
        self.run("xsched ps; tail -vn 20 *.log")
        return f"The terminal ends in:\n{self.screen[-8000:]}"

    @property
    def screen(self) -> str:
        """All that has appeared on the terminal."""
        return self._terminal.everything if self._terminal else ""

    def log(self, name: str) -> str:
        """What a program has written to that file so far."""
        file = self.folder / name
        return file.read_text(errors="replace") if file.exists() else ""

    def rows(self) -> list[dict[str, Any]]:
        """What `xsched ps --json` says in the guide's shell."""
        listing = self.scratch / "ps.json"
        status, output = self.run(f"xsched ps --json > {shlex.quote(str(listing))}")
        assert status == 0, output
        rows: list[dict[str, Any]] = json.loads(listing.read_text())
        self.worked |= {row["job"] for row in rows if row["commands"]}
        return rows

    def follow(
        self,
        works: Collection[str],
        before: Mapping[str, Callable[[], object]] = {},
        statuses: Mapping[str, int] = {},
        leave_out: Collection[str] = (),
    ) -> None:
        """Runs the page's commands. The keys of `before` and `statuses` are the starts of commands.

        works: the jobs whose work the library must have seen.
        before: what the reader does or waits for first, as the text between the blocks tells them to.
        statuses: those that are not 0.
        leave_out: the headings of sections that cannot run here.
        """
        steps = list(pages.steps(self.page))
        assert steps, "the page has no commands"
        for start in (*before, *statuses):
            assert any(step.command.startswith(start) for step in steps), f"the page has no `{start}`"
        outputs: dict[pages.Step, str] = {}
        try:
            for step in (step for step in steps if step.section not in leave_out):
                for start in filter(step.command.startswith, before):
                    before[start]()
                status = next((statuses[start] for start in filter(step.command.startswith, statuses)), 0)
                outputs[step] = self._take(step, status)
                if not self.worked.issuperset(works):
                    self.rows()
        finally:
            self._write_transcript(outputs)
        self._check_warnings()
        assert not self._faults, "\n".join(self._faults)
        assert self.worked.issuperset(works), f"the library saw work only of {self.worked}"

    def _write_transcript(self, outputs: Mapping[pages.Step, str]) -> None:
        """Leaves all that was printed and logged, and the page with this run's output in place of its own."""
        said = [f"$ {step.command}\n{output}" for step, output in outputs.items()]
        said += [f"\n==> {log.name} <==\n{self.log(log.name)}" for log in sorted(self.folder.glob("*.log"))]
        self._transcript.parent.mkdir(parents=True, exist_ok=True)
        self._transcript.with_suffix(".txt").write_text("".join(said))
        self._transcript.write_text(pages.with_outputs(self.page, outputs))

    def _take(self, step: pages.Step, wanted_status: int) -> str:
        only_looks = LOOKS.match(step.command)
        if step.command.startswith("tail -"):
            self._wait_for_fresh_lines(shlex.split(step.command))
        # On a GPU, whose time is dear, the programs are at work by now.
        end = time.monotonic() + (5 if ON_GPU else PATIENCE)
        while True:
            status, output = self.run(step.command)
            shown, printed = step.output, output
            if step.command == "xsched ps":
                shown, printed = pages.common_columns(shown, printed)
            is_right = status == wanted_status and pages.agrees(shown, printed, self.chance)
            if is_right or not only_looks or time.monotonic() > end:
                break
            time.sleep(0.05)
        if not is_right:
            self._faults.append(
                f"`{step.command}` ended with {status} and printed:\n{output}\nThe page has:\n{step.output}"
            )
            assert ON_GPU, self._faults[0] + self._scene()
        if not only_looks:
            self._note_change()
        return output

    def _note_change(self) -> None:
        self._lines_at_last_change = {log.name: self._lines(log.name) for log in self.folder.glob("*.log")}

    def _lines(self, log: str) -> int:
        return self.log(log).count("\n")

    def _wait_for_fresh_lines(self, words: Sequence[str]) -> None:
        """A log's last line must be of a time after the last change: a command, or a program's start."""

        def wait_for(log: str, lines: int) -> None:
            self.wait_until(f"{log} has grown", lambda: self._lines(log) >= lines)

        logs = [word for word in words if word.endswith(".log")]
        new = [log for log in logs if not self._lines_at_last_change.get(log)]
        for log in new:
            wait_for(log, 1)
            self._note_change()
        for log in set(logs) - set(new):
            # The next line may still tell of the time before.
            wait_for(log, self._lines_at_last_change[log] + 2)

    def _check_warnings(self) -> None:
        """A warning may come at any time, or go to a log. The page must show each."""
        logs = (self.log(log.name) for log in self.folder.glob("*.log"))
        shown = set(pages.essence(self.page, self.chance))
        for warning in re.findall(r"xsched\[\d+\]: .*", "\n".join([self.screen, *logs])):
            if not shown.issuperset(pages.essence(warning, self.chance)):
                self._faults.append(f"the page does not show: {warning}")

    def close(self) -> None:
        if self._terminal:
            self._terminal.close()
