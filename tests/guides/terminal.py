"""One shell on a terminal, as the reader of a guide has it."""

import contextlib
import fcntl
import os
import re
import select
import shlex
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

ROWS, COLUMNS = 50, 120
PROMPT = re.compile(rb"\x1e(\d+)\x1e")
ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def as_seen(written: bytes) -> str:
    """What stays on the screen: of a line that was drawn several times, the last drawing."""
    text = ESCAPE.sub(lambda code: "\r" * code[0].endswith("G"), written.decode(errors="replace"))
    return "\n".join(line.rstrip("\r").rpartition("\r")[2].rstrip() for line in text.split("\n"))


class Terminal:
    def __init__(self, folder: Path, environment: Mapping[str, str], wrapper: Sequence[str] = ()) -> None:
        """`wrapper` is a command, such as `unshare --mount`, that starts the shell."""
        self.everything = ""
        self._unread = b""
        self._screen, tty = os.openpty()
        fcntl.ioctl(tty, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        # The commands come through a pipe of their own, so that no program can read them.
        script, self._keyboard = os.pipe()
        self._shell = subprocess.Popen(
            [*wrapper, "bash", f"/dev/fd/{script}"],
            cwd=folder,
            env=environment,
            stdin=tty,
            stdout=tty,
            stderr=tty,
            pass_fds=[script],
            start_new_session=True,
        )
        os.close(tty)
        os.close(script)
        os.write(self._keyboard, f"exec {script}<&-; set -o pipefail\n".encode())

    def run(self, command: str, patience: float) -> tuple[int, str]:
        """The command's status, and all that has appeared since the last command ended."""
        os.write(self._keyboard, f"eval {shlex.quote(command)}; printf '\\36%d\\36' $?\n".encode())
        end = time.monotonic() + patience
        while not (prompt := PROMPT.search(self._unread)):
            is_late = time.monotonic() > end
            assert not is_late, f"`{command}` does not end. It has printed:\n{as_seen(self._unread)}"
            assert self._shell.poll() is None, f"the shell ended in `{command}`:\n{as_seen(self._unread)}"
            if select.select([self._screen], [], [], 0.1)[0]:
                with contextlib.suppress(OSError):  # The shell has closed the terminal.
                    self._unread += os.read(self._screen, 1 << 16)
        output, self._unread = as_seen(self._unread[: prompt.start()]), self._unread[prompt.end() :]
        self.everything += output
        return int(prompt[1]), output

    def close(self) -> None:
        """Ends the shell and all that it has started, in whichever group of its session."""
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(int(entry.name)) == self._shell.pid:
                    os.kill(int(entry.name), signal.SIGKILL)
        self._shell.wait()
        os.close(self._keyboard)
        os.close(self._screen)
