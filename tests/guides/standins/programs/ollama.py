"""Plays Ollama: a client, a server at OLLAMA_HOST that never uses the device, and a child with the model."""

import os
import socket
import subprocess
import sys

HOST, PORT = os.environ["OLLAMA_HOST"].split(":")


def serve() -> None:
    child = None
    with socket.create_server((HOST, int(PORT))) as listener:
        while True:
            with listener.accept()[0] as client:
                if client.recv(16) == b"run":
                    child = child or subprocess.Popen(
                        [sys.executable, __file__, "runner"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
                    )
                    assert child.stdin and child.stdout
                    os.write(child.stdin.fileno(), b"\n")
                    client.sendall(child.stdout.readline())


def runner() -> None:
    import torch

    token, weights = torch.randn(1, 8192), torch.randn(8192, 8192)
    for _ in sys.stdin:
        for _ in range(20):
            (token @ weights).item()
        print("I am only a stand-in.", flush=True)


def ask(verb: str) -> None:
    with socket.create_connection((HOST, int(PORT))) as server:
        server.sendall(verb.encode())
        print(server.makefile().read(), end="")


if __name__ == "__main__":
    {"serve": serve, "runner": runner}.get(sys.argv[1], lambda: ask(sys.argv[1]))()
