"""A machine of the reader's own, for root to change. All that runs on it ends with the shell."""

import os
import shlex
import shutil
import subprocess

import pytest
from reader import BUILT, CHECKOUT, HERE, ON_GPU, Reader

UNSHARE = ["unshare", "--mount", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]


def move_in(reader: Reader) -> None:
    """Has the reader's shell start on that machine, or skips the test."""
    if ON_GPU:
        pytest.skip("its users have only the stand-in driver")
    if os.geteuid() != 0:
        pytest.skip("needs root, to act as other users")
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs namespaces")
    for program in ("sudo", "ip", "/usr/bin/python3"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")

    reader.wrapper = [*UNSHARE, str(HERE / "machine.sh"), str(reader.scratch), str(BUILT)]
    reader.environment = {"PATH": f"{reader.scratch / 'bin'}:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
    (reader.folder / "examples").unlink()
    shutil.copytree(CHECKOUT / "examples", reader.folder / "examples")
    subprocess.run(["chmod", "-R", "a+rX", reader.folder], check=True)
    reader.scratch.chmod(0o711)
    reader.folder.chmod(0o1777)


def run(reader: Reader, command: str) -> str:
    """The output of a command, which must succeed."""
    status, output = reader.run(command)
    assert status == 0, f"`{command}` ended with {status} and printed:\n{output}"
    return output


def write(reader: Reader, path: str, text: str) -> None:
    run(reader, f"printf %s {shlex.quote(text)} > {path}")
