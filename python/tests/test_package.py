"""Runs the package as it is installed.

First run `cargo build --release -p xsched-shim -p standin-cuda`, or set XSCHED_BIN_DIR.
"""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from built import BUILT, CHECKOUT, HERE, LIBRARY

SCENARIOS = re.findall(r"^def ((either|preloaded|unloaded)_\w+)", (HERE / "scenarios.py").read_text(), re.M)
CASES = [
    (name, way) for name, ways in SCENARIOS for way in ("preloaded", "unloaded") if ways in ("either", way)
]
# A setting that a scenario gives, and that its policy has no use for.
IGNORED = {
    "either_every_function_works_with_xscheds_parameter_names": "earliest deadlines",
    "preloaded_the_jobs_settings_are_set_and_read": "deadline",
}
LOADED_COPIES = (
    "import xsched; print(*{line.split()[-1] for line in open('/proc/self/maps') if 'xsched.so' in line})"
)


@pytest.fixture
def package(tmp_path):
    """Where the tarball has it, with no library yet."""
    return Path(shutil.copytree(CHECKOUT / "python/xsched", tmp_path / "lib/python/xsched"))


@pytest.fixture
def python(tmp_path, package):
    (tmp_path / "libcuda.so.1").symlink_to(BUILT / "libstandin_cuda.so")
    usual = {
        "PYTHONPATH": package.parent,
        "LD_LIBRARY_PATH": tmp_path,
        "XSCHED_CONFIG": "/dev/null",
        "XSCHED_DOMAIN": tmp_path / "domain",
        "XSCHED_HISTORY": "off",
        "XSCHED_REPORT": tmp_path / "report",
    }

    def run(*arguments, fails=False, ignored=None, **variables):
        done = subprocess.run(
            [sys.executable, *arguments], env=usual | variables, capture_output=True, text=True, timeout=60
        )
        assert (done.returncode != 0) == fails, done.stderr
        if ignored:
            notice = rf"xsched\[.*{ignored} has no effect under the policy.*\n"
            done.stderr, count = re.subn(notice, "", done.stderr)
            assert count == 1
        assert "xsched[" not in done.stderr
        return done

    return run


@pytest.mark.parametrize(("name", "way"), CASES)
def test_scenario(python, tmp_path, name, way):
    (tmp_path / "lib/libxsched.so").symlink_to(LIBRARY)
    done = python(
        HERE / "scenarios.py",
        name,
        ignored=IGNORED.get(name),
        LD_PRELOAD=LIBRARY if way == "preloaded" else "",
    )
    assert ("ZeroDivisionError" in done.stderr) if "exception" in name else not done.stderr
    assert json.loads((tmp_path / "report").read_text().splitlines()[-1])["commands"] > 0


AT_EXIT = """
import atexit, os, sys, time
atexit.register(lambda: submit(xq, lambda _: (time.sleep(0.05), print("late"))))
sys.path.insert(0, {folder!r})
from scenarios import *
_, xq = new_queue()
{hold}
for number in range(20):
    submit(xq, lambda _, number=number: (time.sleep(0.01), print(number)))
submit(xq, lambda _: submit(xq, lambda _: print("next")))
if not os.fork():
    xsched._callbacks._finish()
    os._exit(0)
os.wait()
"""


@pytest.mark.parametrize(
    "hold",
    ["", "XSched.XQueueSuspend(xq, 0)", "XSched.XHintPriority(xq, -256)", "XSched.XSetProcessPriority(-256)"],
)
def test_submitted_commands_run_at_exit_through_any_hold(python, tmp_path, hold):
    program = AT_EXIT.format(folder=str(HERE), hold=hold)
    done = python("-W", "ignore", "-c", program, LD_PRELOAD=LIBRARY, PYTHONDONTWRITEBYTECODE="1")
    assert (done.stdout.split(), done.stderr) == ([*map(str, range(20)), "next", "late"], "")
    assert json.loads((tmp_path / "report").read_text().splitlines()[-1])["commands"] == 23


def test_ctrl_c_ends_the_wait_at_exit(python):
    program = f"""
import os, signal, sys, time
sys.path.insert(0, {str(HERE)!r})
from scenarios import *
import atexit
exiting = threading.Event()
atexit.register(exiting.set)
_, xq = new_queue()
submit(xq, lambda _: (exiting.wait(), time.sleep(0.5), os.kill(os.getpid(), signal.SIGINT)))
for _ in range(1000):
    submit(xq, lambda _: time.sleep(0.2))
"""
    assert "KeyboardInterrupt" in python("-B", "-c", program, LD_PRELOAD=LIBRARY).stderr


def test_the_library_is_the_loaded_one_else_the_wheels_else_the_tarballs(python, tmp_path, package):
    assert "RuntimeError: cannot load libxsched.so" in python("-c", "import xsched", fails=True).stderr
    for folder in tmp_path, tmp_path / "lib", package:
        copy = shutil.copy(LIBRARY, folder)
        assert python("-c", LOADED_COPIES).stdout.split() == [copy]
    assert python("-c", LOADED_COPIES, LD_PRELOAD=LIBRARY).stdout.split() == [str(LIBRARY)]
    opened = f"import ctypes; ctypes.CDLL({str(LIBRARY)!r}); {LOADED_COPIES}"
    assert python("-c", opened).stdout.split() == [str(LIBRARY)]


def test_the_names_and_numbers_are_those_of_the_headers(python):
    folder = CHECKOUT / "shim/include/xsched"
    types = re.sub(r"/\*.*?\*/", "", (folder / "types.h").read_text(), flags=re.S)
    facts = [f"{name} is int" for name in re.findall(r"typedef u?int\d+_t (\w+);", types)]
    facts += [f"{name} == {value}" for name, value in re.findall(r"#define (\w+) (\S+)", types)]
    enums = re.findall(r"typedef enum \{(.*?)\} (\w+);", types, re.S)
    facts += [f"{name}.__members__ == dict({members.strip()})" for members, name in enums]
    headers = "".join((folder / name).read_text() for name in ("xqueue.h", "hint.h", "job.h"))
    functions = re.findall(r"^XResult (\w+)", headers, re.M)
    facts += [f"XSched.{name.removesuffix('Ex')}" for name in functions]
    assert len(enums) == 11 and len(facts) > 60
    program = "from xsched import *\nUINT64_MAX = 2**64 - 1\n" + "\n".join(f"assert {fact}" for fact in facts)
    python("-c", program, LD_PRELOAD=LIBRARY)


QUEUE = """
import multiprocessing, os, signal, threading, time
from xsched import XSched
def submit(function):
    return XSched.XQueueSubmit(xq, XSched.HwCommandCreateCallback(function)[1])
def open_queue():
    global xq
    xq = XSched.XQueueCreate(XSched.HwQueueCreateCustom("abacus")[1], 1, 0)[1]
"""


def test_a_destructor_cannot_submit_while_the_interpreter_ends(python):
    script = """
open_queue()
class Model:
    def __del__(self, submit=XSched.XQueueSubmit, make=XSched.HwCommandCreateCallback, write=os.write):
        write(1, submit(self.xq, make(lambda _: None)[1]).name.encode())
model = Model()
model.xq = xq
"""
    assert python("-c", QUEUE + script, LD_PRELOAD=LIBRARY).stdout == "kXSchedErrorNotAllowed"


def test_a_child_of_multiprocessing_runs_its_commands(python):
    script = """
def child():
    open_queue()
    XSched.XQueueSuspend(xq, 0)
    for _ in range(3):
        submit(lambda _: os.write(1, b"ran "))
multiprocessing.get_context("fork").Process(target=child).start()
"""
    assert python("-c", QUEUE + script, LD_PRELOAD=LIBRARY).stdout == "ran " * 3


def test_ctrl_c_ends_an_exit_that_waits_for_a_callback(python):
    script = """
def interrupt_for_ever(_):
    while threading.main_thread().is_alive():
        time.sleep(0.01)
    while True:
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
open_queue()
submit(interrupt_for_ever)
"""
    assert python("-c", QUEUE + script, fails=True, LD_PRELOAD=LIBRARY).returncode == -signal.SIGINT
