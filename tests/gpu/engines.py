"""Ollama and vLLM as servers on a loopback port of their own, asked through their HTTP APIs."""

import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from http.client import HTTPResponse
from pathlib import Path
from typing import Any

from swapping import NCCL, PATIENCE, Card, wait_until

GIB = 2**30
LIMIT = 16 * GIB
START_PATIENCE = 120
"""Seconds after which a start counts as hung. It is no statement about speed."""
MODEL = "small"
PROMPT = "Here is a long story about a lighthouse keeper. Once upon a time,"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Engine:
    """One server, in a domain of its own. Without `flags` for `xsched run` it runs unloaded."""

    program: str
    model_variable: str
    """The variable that names the model."""
    health: str
    """A path that answers once the server takes requests."""

    @classmethod
    def lacks(cls) -> str | None:
        if not shutil.which(cls.program):
            return f"{cls.program} on the path"
        return None if os.environ.get(cls.model_variable) else f"a small model in {cls.model_variable}"

    def __init__(self, folder: Path, flags: Sequence[str]) -> None:
        self.card, self.port, self.is_limited = Card(folder), free_port(), "--memory" in flags
        self.model = Path(os.environ[self.model_variable]).resolve()
        self.environment = self.card.environment | self.variables()
        launcher = [self.card.command, "run", "--name", self.program, *flags, "--"] if flags else []
        with (folder / "engine.log").open("w") as log:
            self.process = subprocess.Popen(
                [*launcher, self.program, "serve", *self.arguments()],
                env=self.environment,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def variables(self) -> dict[str, str]:
        raise NotImplementedError

    def arguments(self) -> list[str]:
        return []

    def add_model(self) -> None:
        """For an engine that is not given its model at its start."""

    def check_size(self) -> None:
        """Asserts that the engine has taken the limit for the card."""
        raise NotImplementedError

    def log(self) -> str:
        return (self.card.folder / "engine.log").read_text(errors="replace")

    def open(self, path: str, body: object = None) -> HTTPResponse:
        data = None if body is None else json.dumps(body).encode()
        url, headers = f"http://127.0.0.1:{self.port}{path}", {"Content-Type": "application/json"}
        try:
            return DIRECT.open(urllib.request.Request(url, data, headers), timeout=START_PATIENCE)
        except urllib.error.HTTPError as error:
            raise OSError(f"{path} answered {error.code}: {error.read().decode()}") from None

    def ask(self, path: str, body: object = None) -> Any:
        with self.open(path, body) as response:
            return json.load(response)

    def is_up(self) -> bool:
        assert self.process.poll() is None, f"{self.program} ended with status {self.process.returncode}"
        with contextlib.suppress(OSError), self.open(self.health):
            return True
        return False

    def warm_up(self) -> None:
        """A first request computes the prompt and later ones find it cached, which rounds differently."""
        wait_until(self.is_up, f"{self.program} listens", START_PATIENCE)
        self.add_model()
        self.complete()

    def complete(self) -> tuple[str, list[float]]:
        """The most likely text, and the seconds from each of its tokens to the next."""
        body = {"model": MODEL, "prompt": PROMPT, "max_tokens": 48, "temperature": 0, "stream": True}
        pieces, moments = [], []
        with self.open("/v1/completions", body) as response:
            for line in response:
                if line.startswith(b"data: {") and (piece := json.loads(line[5:])["choices"][0]["text"]):
                    pieces.append(piece)
                    moments.append(time.monotonic())
        assert len(pieces) > 1, f"{self.program} answered {pieces}"
        return "".join(pieces), [later - earlier for earlier, later in itertools.pairwise(moments)]

    def listed(self, *flags: str) -> list[dict[str, Any]]:
        """What `xsched ps` says of this job."""
        rows = json.loads(self.card.xsched("ps", "--json", *flags))
        return [row for row in rows if row["job"] == self.program]

    def row(self) -> dict[str, Any]:
        """That of the one process that has given the device work."""
        rows = self.listed()
        working = [row for row in rows if row["commands"]]
        assert len(working) == 1, rows
        return working[0]

    def end(self) -> int:
        """As a service manager does."""
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait(PATIENCE)


class Ollama(Engine):
    program, model_variable, health = "ollama", "XSCHED_TEST_GGUF", "/api/version"

    def variables(self) -> dict[str, str]:
        return {
            "HOME": str(self.card.folder),
            "OLLAMA_MODELS": str(self.card.folder / "models"),
            "OLLAMA_HOST": f"127.0.0.1:{self.port}",
            "OLLAMA_NO_CLOUD": "1",
        }

    def add_model(self) -> None:
        recipe = self.card.folder / "Modelfile"
        recipe.write_text(f'FROM "{self.model}"\nTEMPLATE "{{{{ .Prompt }}}}"\n')
        command = [self.program, "create", MODEL, "-f", recipe]
        done = subprocess.run(command, env=self.environment, capture_output=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stderr[-2000:]

    def check_size(self) -> None:
        (loaded,) = self.ask("/api/ps")["models"]
        totals = set(re.findall(r'"inference compute".* total="(.*?)"', self.log()))
        assert totals == {f"{LIMIT // GIB}.0 GiB"}, f"it has found cards of {totals}"
        assert loaded["context_length"] <= 4096, f"the context is that for a larger card: {loaded}"
        assert loaded["size_vram"] == loaded["size"], f"some layers are on the CPU: {loaded}"

    def unload(self) -> None:
        self.ask("/api/generate", {"model": MODEL, "keep_alive": 0})


class Vllm(Engine):
    program, model_variable, health = "vllm", "XSCHED_TEST_MODEL", "/health"

    def variables(self) -> dict[str, str]:
        return NCCL | {
            "VLLM_HOST_IP": "127.0.0.1",
            "GLOO_SOCKET_IFNAME": "lo",
            "VLLM_NO_USAGE_STATS": "1",
            "HF_HUB_OFFLINE": "1",
        }

    def arguments(self) -> list[str]:
        """CUDA graphs stay on. Without `torch.compile` it starts sooner, and always with the same kernels."""
        graphs = {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY", "cudagraph_capture_sizes": [1, 2]}
        words = [str(self.model), f"--served-model-name={MODEL}", "--host=127.0.0.1", f"--port={self.port}"]
        words += ["--max-model-len=1024", "--max-num-seqs=8", "--attention-backend=TRITON_ATTN"]
        words += [f"--compilation-config={json.dumps(graphs)}"]
        # Without a limit it would fill the card, and the others' starts would spoil its measurement.
        fixed = ["--gpu-memory-utilization=0.1", f"--kv-cache-memory-bytes={GIB}"]
        return words + ([] if self.is_limited else fixed)

    def check_size(self) -> None:
        held = self.row()["memory_bytes"]
        assert held > 0.8 * LIMIT, f"its cache should fill most of the limit, but it holds {held >> 20} MiB"
