"""Plays a model server that sends itself requests, and prints their latency. Its weights are random."""

import argparse
import math
import random
import time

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pause", type=float, default=0.01, help="mean seconds between requests (0.01)")
    parser.add_argument("--percent", type=float, help="the model's size in percent of the card (else 2 GiB)")
    options = parser.parse_args()
    if not 0 <= options.pause < math.inf:
        parser.error("--pause must be 0 or more seconds")
    if options.percent is not None and not 0 < options.percent <= 100:
        parser.error("--percent must be above 0 and at most 100")

    torch.set_default_device("cuda")
    torch.set_default_dtype(torch.float16)
    torch.set_grad_enabled(False)
    _, card = torch.cuda.mem_get_info()
    model = load(int(card * options.percent / 100) if options.percent else 2 << 30)
    request = torch.randn(TOKENS, WIDTH)
    answer(model, request)  # The first request loads the kernels.

    while True:
        times = []
        end = time.monotonic() + REPORT_SECONDS
        while time.monotonic() < end:
            if options.pause:
                time.sleep(options.pause * random.uniform(0.5, 1.5))
            times.append(answer(model, request))
        times.sort()
        p50, p99 = times[len(times) // 2], times[len(times) * 99 // 100]
        print(f"requests: {len(times)}, p50: {p50:.1f} ms, p99: {p99:.1f} ms", flush=True)


if __name__ == "__main__":
    main()
