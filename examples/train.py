"""Trains a small network on random data until it is ended, and prints its rate."""

import time

import torch
from torch import nn

WIDTH = 4096
DEPTH = 8
BATCH = 4096
REPORT_SECONDS = 2


def main() -> None:
    torch.set_default_device("cuda")
    torch.set_float32_matmul_precision("high")
    layers = []
    for _ in range(DEPTH):
        layers += [nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH)]
    model = nn.Sequential(*layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    inputs, targets = torch.randn(BATCH, WIDTH), torch.randn(BATCH, WIDTH)

    def step() -> float:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    step()  # The first step loads the kernels.
    while True:
        steps, start = 0, time.monotonic()
        while (seconds := time.monotonic() - start) < REPORT_SECONDS:
            loss = step()
            steps += 1
        print(f"steps a second: {steps / seconds:.1f}, loss: {loss:.3f}", flush=True)


if __name__ == "__main__":
    main()
