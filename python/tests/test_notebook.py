"""`%%xsched` in real IPython kernels, on the stand-in driver. What counts is what `xsched ps` shows."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest
from built import BUILT, CHECKOUT, HERE, LIBRARY
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

PATIENCE = 120
PRELUDE = f"""
%load_ext xsched
import asyncio, json, os, subprocess, time, xsched
from scenarios import Cuda
def queue():
    open("hold", "w").close()
    cuda.launch_until(stream, lambda: not os.path.exists("hold"))
def table():
    rows = json.loads(subprocess.check_output([{str(BUILT / "xsched")!r}, "ps", "--json"]))
    return [row["priority"] for row in rows if row["pid"] == os.getpid()]
"""
USE_DEVICE = "cuda = Cuda(); stream = cuda.stream(); cuda.work(stream)"


class Kernel:
    def __init__(self, lab, name):
        specs = KernelSpecManager(kernel_dirs=[str(lab.folder / "kernels")])
        self.lab = lab
        self.manager = KernelManager(
            kernel_name=name, kernel_spec_manager=specs, transport="ipc", ip=str(lab.folder / str(id(self)))
        )
        self.manager.start_kernel(env=lab.environment, cwd=lab.folder)
        lab.cleanup.callback(self.manager.shutdown_kernel, now=True)
        self.client = self.manager.client()
        self.client.start_channels()
        lab.cleanup.callback(self.client.stop_channels)
        self.client.wait_for_ready(PATIENCE)
        self.greeting = self.run(PRELUDE)
        self.pid = int(self.run("os.getpid()"))

    def start(self, cell, **options):
        self.shown = ""
        self.request = self.client.execute(cell, stop_on_error=False, **options)

    def read(self):
        """Adds the next message to what the cell has shown, and says whether the cell goes on."""
        message = self.client.get_iopub_msg(timeout=PATIENCE)
        content = message["content"] if message["parent_header"].get("msg_id") == self.request else {}
        self.shown += content.get("text", "") + content.get("data", {}).get("text/plain", "")
        self.shown += "\n".join(content.get("traceback", []))
        return content.get("execution_state") != "idle"

    def await_output(self, text):
        while text not in self.shown:
            assert self.read(), self.shown

    def finish(self, error=None):
        while self.read():
            pass
        reply = self.client.get_shell_msg(timeout=PATIENCE)
        while reply["parent_header"]["msg_id"] != self.request:
            reply = self.client.get_shell_msg(timeout=PATIENCE)
        assert reply["content"].get("ename") == error, self.shown
        return self.shown

    def run(self, cell, error=None, **options):
        self.start(cell, **options)
        return self.finish(error)

    def row(self):
        (row,) = [row for row in json.loads(self.lab.xsched("ps", "--json")) if row["pid"] == self.pid]
        return row


class Lab:
    """Starts kernels as a Jupyter server does. Those named `lab` are one job, as under `xsched run`."""

    def __init__(self, folder, cleanup):
        self.folder, self.cleanup = folder, cleanup
        (folder / "libcuda.so.1").symlink_to(BUILT / "libstandin_cuda.so")
        (folder / "rules.toml").write_text("[defaults]\nmax_priority = 50\n")
        self.environment = {
            "HOME": str(folder),
            "JUPYTER_DATA_DIR": str(folder),
            "LD_LIBRARY_PATH": f"{folder}:{LIBRARY.parent}",
            "PATH": f"{BUILT}:{os.environ['PATH']}",
            "PYTHONPATH": f"{CHECKOUT / 'python'}:{HERE}",
            "XSCHED_CONFIG": str(folder / "rules.toml"),
            "XSCHED_DOMAIN": str(folder / "domain"),
            "XSCHED_HISTORY": "off",
        }
        kernel = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        in_job = [str(BUILT / "xsched"), "run", "--", "env", "XSCHED_JOB=lab"]
        for name, argv in ("lab", in_job + kernel), ("plain", kernel):
            (folder / "kernels" / name).mkdir(parents=True)
            (folder / "kernels" / name / "kernel.json").write_text(json.dumps({"argv": argv}))

    def xsched(self, *arguments):
        return subprocess.check_output([BUILT / "xsched", *map(str, arguments)], env=self.environment)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with ExitStack() as cleanup:
        yield Lab(tmp_path_factory.mktemp("lab"), cleanup)


@pytest.fixture(scope="module")
def started(lab):
    kernel = Kernel(lab, "lab")
    assert kernel.greeting + kernel.run(USE_DEVICE) == ""
    return kernel


@pytest.fixture
def kernel(started):
    """Whatever a test does, the priority is back after it."""
    yield started
    assert started.row()["priority"] == 0 and started.row()["commands"] > 0


def test_only_this_kernel_of_the_job_rises_also_before_it_has_used_a_device(lab, kernel):
    other = Kernel(lab, "lab")
    other.start(f"%%xsched -p 10\nassert not table()\n{USE_DEVICE}\nprint('used', flush=True)\ninput()")
    other.await_output("used")
    other.client.get_stdin_msg(timeout=PATIENCE)
    assert (other.row()["priority"], kernel.row()["priority"]) == (10, 0)
    other.client.input("")
    other.finish()
    assert (other.row()["priority"], other.row()["job_id"]) == (0, kernel.row()["job_id"])


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ("%%xsched -p 10\ntable()", "[10]"),
        ("%%xsched -p 10\ntable();", ""),
        ("%%xsched -p 10", ""),
        ("\n%%xsched  --priority=-5  # In the background.\r\ntable()\r\n", "[-5]"),
        ("%%xsched -p {3 + 4}\ntable()", "[7]"),
        ("%%xsched -p 10\nawait asyncio.sleep(0)\ntable()", "[10]"),
        ("%%xsched -p 10\nclass Lazy:\n    __repr__ = lambda _: str(table())\nLazy()", "[10]"),
        ("%%xsched -p 10\n_ = get_ipython().run_cell('pass')\n%cd -q .\ntable()", "[10]"),
        ("get_ipython().run_cell('%%xsched -p 10\\nprint(table())')\ntable()", "[10]\n[0]"),
        ("get_ipython().run_cell_magic('xsched', '-p 10', 'print(table())')\ntable()", "[10]\n[0]"),
        ("%%xsched -p 10\n%%time\ntable()", "*[10]"),
        ("%%time\n%%xsched -p 10\ntable()", "*[10]"),
        ("%%timeit -q -n 3 -r 1\n%%xsched -p 10\nassert table() == [10]", ""),
        ("with xsched.priority(10, wait=True):\n    print(table())", "[10]\n"),
    ],
)
def test_the_cell_runs_as_any_other(kernel, cell, shown):
    output = kernel.run(cell)
    assert output.endswith(shown[1:]) if shown.startswith("*") else output == shown


def test_a_silent_cell_and_a_reloaded_extension(kernel):
    kernel.run("%reload_ext xsched")
    kernel.run("%%xsched -p 10\nassert table() == [10]", silent=True)


def test_an_exception_ends_it_and_names_its_line(kernel):
    shown = kernel.run("%%xsched -p 10\nassert table() == [10]\n1 / 0", error="ZeroDivisionError")
    assert "line 3" in shown
    kernel.run("%%xsched -p 10\n1 +", error="SyntaxError")


@pytest.mark.parametrize(
    ("wait", "error"),
    [
        ("while True: time.sleep(0.01)", "KeyboardInterrupt"),
        ("while True: await asyncio.sleep(0.01)", "CancelledError"),
    ],
)
def test_an_interrupt_ends_it(kernel, wait, error):
    kernel.start(f"%%xsched -p 10\nprint('begun', flush=True)\n{wait}")
    kernel.await_output("begun")
    assert kernel.row()["priority"] == 10
    kernel.manager.interrupt_kernel()
    kernel.finish(error)


def test_queued_work_keeps_the_priority_until_it_ends(lab, kernel):
    kernel.start("%%xsched -p 10\nqueue()\n'queued'")
    kernel.await_output("queued")
    assert kernel.row()["priority"] == 10
    (lab.folder / "hold").unlink()
    kernel.finish()


@pytest.mark.parametrize(
    ("cell", "error"),
    [
        ("-p 10\nqueue()\n'queued'", "KeyboardInterrupt"),
        ("-p 10\nqueue()\nawait asyncio.sleep(0, 'queued')", "KeyboardInterrupt"),
        ("-p 10\nqueue()\n1 / 0", "ZeroDivisionError"),
        ("-p 10 --no-wait\nqueue()", None),
    ],
)
def test_the_wait_for_queued_work_can_be_cut_short(kernel, cell, error):
    kernel.start(f"%%xsched {cell}")
    if error == "KeyboardInterrupt":
        kernel.await_output("queued")
        assert kernel.row()["priority"] == 10
        kernel.manager.interrupt_kernel()
    kernel.finish(error)
    assert kernel.run("os.remove('hold'); cuda.work(stream); table()") == "[0]"


def test_each_cell_is_told_of_a_ceiling(kernel):
    for _ in range(2):
        shown = kernel.run("%%xsched -p 60\ntable()")
        assert "this cell has priority 50, not 60" in shown and "[50]" in shown


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "required: -p"),
        ("10", "required: -p"),
        ("-p", "expected one argument"),
        ("-p ten", "'ten'"),
        ("-p 10 --shar 5", "--shar 5"),
        ("-p 300", "not 300"),
        ("-p -256", "never runs"),
        ("-p '10", "quotation"),
    ],
)
def test_a_bad_line_is_refused_and_the_cell_does_not_run(kernel, line, words):
    shown = kernel.run(f"%%xsched {line}\nprint(6 * 7)", error="UsageError")
    assert words in shown and "%%xsched -p PRIORITY" in shown and "42" not in shown


def test_without_the_preload_it_refuses_and_its_remedy_works(lab):
    plain = Kernel(lab, "plain")
    shown = plain.run("%%xsched -p 10\nprint(6 * 7)", error="UsageError")
    assert "xsched run -- jupyter lab" in plain.greeting and plain.greeting in shown and "42" not in shown
    subprocess.run(re.search(r"\n\n(.*)\n\n", shown, re.S)[1], shell=True, env=lab.environment, check=True)
    assert Kernel(lab, "xsched").run(f"%%xsched -p 10\n{USE_DEVICE}\ntable()") == "[10]"


def test_the_package_does_not_import_ipython(lab):
    program = "import sys, xsched; assert 'IPython' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], env=lab.environment, check=True)
