"""A client of llama.cpp's server, which it starts as its child. Tokens are timed as they come over HTTP."""

import atexit
import contextlib
import http.client
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from .machine import LLAMA_MODEL, LLAMA_SERVER
from .serving import Marker, Message, Server, Workload, answer_commands

HOST = "127.0.0.1"
WORDS = ["river", "market", "winter", "engine", "garden", "letter", "island", "doctor", "bridge", "forest"]
PROMPT_WORDS = 24


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


class LlamaServer(Workload):
    """A request is the next token of an answer of `answer` tokens, which is asked for over and over.

    With `context`, the server takes that for the model's own, and so aims for a cache of that many tokens.
    """

    def __init__(self, answer: int, context: int | None = None) -> None:
        self._length, self._port = answer, free_port()
        self._answer: Iterator[tuple[int, int]] = iter(())
        self._first_answer: dict[int, int] = {}
        command = [LLAMA_SERVER, "--model", os.environ[LLAMA_MODEL], "--parallel", "1", "--cache-ram", "0"]
        command += ["--host", HOST, "--port", str(self._port)]
        command += ["--override-kv", f"llama.context_length=int:{context}"] if context else []
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            # The runner ends a worker that hangs with SIGKILL, which must end the server too.
            tied = ["setpriv", "--pdeathsig", "KILL", *command]
            self.process = subprocess.Popen(tied, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            while not self._is_ready():
                if (status := self.process.poll()) is not None:
                    log.seek(0)
                    sys.exit(f"{log.read()[-2000:]}\n{LLAMA_SERVER} ended with status {status}")
                time.sleep(0.05)
        atexit.register(self._end)

    def _end(self) -> None:
        """The server writes its report as it exits."""
        self.process.terminate()
        self.process.wait()

    @contextlib.contextmanager
    def _ask(self, path: str, body: Message | None = None) -> Iterator[http.client.HTTPResponse]:
        with contextlib.closing(http.client.HTTPConnection(HOST, self._port)) as connection:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            with connection.getresponse() as response:
                if response.status != http.client.OK:
                    raise ConnectionError(f"{path} answered {response.status}: {response.read()[:200]!r}")
                yield response

    def _is_ready(self) -> bool:
        with contextlib.suppress(ConnectionError), self._ask("/health"):
            return True
        return False

    def context(self) -> int:
        """The tokens for which the server has made room."""
        with self._ask("/props") as response:
            return int(json.load(response)["default_generation_settings"]["n_ctx"])

    def tokens(self, seed: int, count: int) -> Iterator[int]:
        prompt = "A story about " + ", ".join(random.Random(seed).choices(WORDS, k=PROMPT_WORDS // 2)) + ":"
        body = {"prompt": prompt, "n_predict": count, "ignore_eos": True, "temperature": 0}
        body |= {"cache_prompt": False, "stream": True, "return_tokens": True}
        with self._ask("/completion", body) as response:
            for event in (json.loads(line[5:]) for line in response if line.startswith(b"data:")):
                if "error" in event:
                    raise RuntimeError(f"{LLAMA_SERVER} answered {event['error']}")
                if event["stop"]:
                    return
                yield from event["tokens"]
        raise RuntimeError(f"{LLAMA_SERVER} broke off an answer")

    def submit(self) -> None:
        if (token := next(self._answer, None)) is None:
            self._answer = enumerate(self.tokens(0, self._length))
            token = next(self._answer)
        self._compare(*token)

    def finish(self) -> None:
        """Each token has been waited for."""

    def check(self) -> None:
        """Also lets an answer end, so that the server rests between commands."""
        for token in self._answer:
            self._compare(*token)

    def _compare(self, place: int, token: int) -> None:
        if self._first_answer.setdefault(place, token) != token:
            raise RuntimeError(f"token {place} of an answer differs from that of the first")

    def markers(self) -> Iterator[Marker]:
        raise TypeError("a server is no background job")


def main() -> None:
    started: list[LlamaServer] = []

    def start(**arguments: int) -> LlamaServer:
        started.append(LlamaServer(**arguments))
        return started[-1]

    server = Server({"llama": start})

    def obey(command: Message) -> Message:
        reply = {"tokens": started[-1].context()} if command["op"] == "context" else server.obey(command)
        return reply | {"engine": started[-1].process.pid}

    answer_commands(obey)


if __name__ == "__main__":
    main()
