"""Plays a model server, with random weights. It sends itself requests and prints their latency."""

import argparse
import math
import random
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import torch
from torch import nn

WIDTH = 8192
LAYER_BYTES = 2 * WIDTH * WIDTH
TOKENS = 1024
REPORT_SECONDS = 2


def load(size: int) -> nn.Module:
    """A model of about `size` bytes."""
    layers = []
    for _ in range(math.ceil(size / LAYER_BYTES)):
        layers += [nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH)]
    return nn.Sequential(*layers)


def answer(model: nn.Module, request: torch.Tensor) -> float:
    """Answers one request, and returns how many milliseconds that took."""
    start = time.perf_counter()
    model(request)
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def keep_asking(model: nn.Module, request: torch.Tensor, pause: float) -> None:
    while True:
        times = []
        end = time.monotonic() + REPORT_SECONDS
        while time.monotonic() < end:
            if pause:
                time.sleep(pause * random.uniform(0.5, 1.5))
            times.append(answer(model, request))
        times.sort()
        p50, p99 = times[len(times) // 2], times[len(times) * 99 // 100]
        print(f"requests: {len(times)}, p50: {p50:.1f} ms, p99: {p99:.1f} ms", flush=True)


def listen(model: nn.Module, request: torch.Tensor, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            milliseconds = answer(model, request)
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(f"answered in {milliseconds:.0f} ms\n".encode())

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"listening on port {server.server_port}", flush=True)
        server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pause", type=float, default=0.01, help="mean seconds between requests (0.01)")
    parser.add_argument("--percent", type=float, help="the model's size in percent of the card (else 2 GiB)")
    parser.add_argument("--port", type=int, help="answer only when asked, by HTTP on this port of localhost")
    options = parser.parse_args()
    if not 0 <= options.pause < math.inf:
        parser.error("--pause must be 0 or more seconds")
    if options.percent is not None and not 0 < options.percent <= 100:
        parser.error("--percent must be above 0 and at most 100")
    if options.port is not None and not 0 <= options.port < 65536:
        parser.error("--port must be from 0 to 65535")

    torch.set_default_device("cuda")
    torch.set_default_dtype(torch.float16)
    torch.set_grad_enabled(False)
    _, card = torch.cuda.mem_get_info()
    model = load(int(card * options.percent / 100) if options.percent else 2 << 30)
    request = torch.randn(TOKENS, WIDTH)
    answer(model, request)  # The first request loads the kernels.

    if options.port is None:
        keep_asking(model, request, options.pause)
    else:
        listen(model, request, options.port)


if __name__ == "__main__":
    main()
