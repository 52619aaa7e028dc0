"""A producer that hands each result to a second process by CUDA IPC, and waits for its answer."""

import atexit
import contextlib
import itertools
from multiprocessing.connection import Connection

import torch

from .base import DEVICE, TorchWorkload


def consume(producer: Connection) -> None:
    """Ends when the producer hangs up or dies."""
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            tensor = producer.recv()
            producer.send((tensor * 2).sum().item())


class Pipeline(TorchWorkload):
    """Products of square matrices, whose sums are exact if `size` is a power of two.

    Each differs from the last, so that it shows if the consumer reads too early.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.ones = torch.ones(size, size, device=DEVICE)
        self.inputs = itertools.cycle([(self.ones * scale, 2 * scale * size**3) for scale in (1, 2, 4)])
        self.wrong = 0
        context = torch.multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.consumer = context.Process(target=consume, args=(far_end,), daemon=True)
        self.consumer.start()
        far_end.close()
        atexit.register(self.close)

    def submit(self) -> None:
        """Waits too, since a step ends with the consumer's answer."""
        matrix, expected = next(self.inputs)
        self.pipe.send(matrix @ self.ones)
        self.wrong += self.pipe.recv() != expected

    def finish(self) -> None:
        pass

    def check(self) -> None:
        if self.wrong:
            raise RuntimeError(f"the consumer gave {self.wrong} wrong sums")

    def close(self) -> None:
        """Lets the consumer exit by itself, so that the library in it reports."""
        self.pipe.close()
        self.consumer.join()
