"""The client of llama.cpp's server, against a script that answers as the server does."""

import contextlib
import os
import select
import sys

import pytest

from xsched_bench.arms import LEVEL3
from xsched_bench.cases.language import generate
from xsched_bench.cases.llama import JOB, LARGE, SERVER
from xsched_bench.machine import LLAMA_MODEL, LLAMA_SERVER, Machine, Program, base_environment
from xsched_bench.pool import Pool
from xsched_bench.worker import BenchError, Worker

SCRIPT = """
import http.server, itertools, json, os, sys
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
fault, answers, checks = os.environ["FAULT"], itertools.count(), itertools.count()
if fault == "start":
    sys.exit("no such model")
weights = b"w" * (64 << 20)  # It takes a while to end.

class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        settings = {"n_ctx": int(flags["--override-kv"].rpartition(":")[2]) // 2}
        self.answer(200 if next(checks) else 503, json.dumps({"default_generation_settings": settings}))

    def do_POST(self):
        count = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["n_predict"]
        first = next(answers) * (fault == "drift")
        events = [{"tokens": [first + place], "stop": False} for place in range(count)]
        events += [{"tokens": [], "stop": True}] * (fault != "cut")
        self.answer(200, "".join(f"data: {json.dumps(event)}\\n\\n" for event in events))

http.server.HTTPServer((flags["--host"], int(flags["--port"])), Handler).serve_forever()
"""


@pytest.fixture
def start(tmp_path):
    program = tmp_path / LLAMA_SERVER
    program.write_text(f"#!{sys.executable}\n{SCRIPT}")
    program.chmod(0o755)
    command, environment = Machine(tmp_path, None).command(Program.LLAMA, tmp_path)
    environment |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", LLAMA_MODEL: "model.gguf"}
    with contextlib.ExitStack() as workers:

        def start(fault=""):
            worker = Worker("client", command, base_environment() | environment | {"FAULT": fault})
            workers.callback(worker.discard)
            return worker

        yield start


def test_each_token_is_a_request_and_the_context_is_the_servers(start):
    worker = start()
    assert len(worker.serve(LARGE, [0] * 20, 100).latencies) == 20
    served = generate(worker, LARGE, [(0, 1, 3), (0, 2, 5)], 100)
    assert [answer.tokens for answer in served.answers] == [[0, 1, 2], [0, 1, 2, 3, 4]]
    worker.send(op="context")
    assert worker.receive() == {"tokens": LARGE["context"] // 2}


@pytest.mark.parametrize(("end", "patience"), [(Worker.hang_up, 60), (Worker.discard, 0)])
def test_the_server_is_the_process_on_the_device_and_ends_with_its_worker(start, end, patience):
    worker = start()
    worker.serve(LARGE, [0], 0)
    assert worker.pid != worker.process.pid
    with os.fdopen(os.pidfd_open(worker.pid)) as server:
        end(worker)
        assert select.select([server], [], [], patience)[0]


@pytest.mark.parametrize(
    ("fault", "words"),
    [("start", "no such model"), ("drift", "differs from that of the first"), ("cut", "broke off an answer")],
)
def test_a_fault_of_the_server_fails_the_worker_by_name(start, capfd, fault, words):
    with pytest.raises(BenchError, match="ended with status 1"):
        start(fault).serve(LARGE, [0] * 9, 100)
    assert words in capfd.readouterr().err


def test_the_server_and_the_training_job_share_a_domain(tmp_path):
    pool = Pool(Machine(tmp_path, None), tmp_path, tmp_path, 1)
    assert pool.domain(LEVEL3, SERVER) == pool.domain(LEVEL3, JOB)
