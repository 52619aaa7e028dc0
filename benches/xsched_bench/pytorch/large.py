"""Models that are there for their size. The matrices are those of Llama 3 8B, from 32 to 224 MiB."""

import torch
from torch.nn import functional

from .base import DEVICE, TorchWorkload
from .llama import DTYPE, matrix

WIDTH, KEYS, HIDDEN = 4096, 1024, 14_336
LAYER = [(WIDTH + 2 * KEYS, WIDTH), (WIDTH, WIDTH), (2 * HIDDEN, WIDTH), (WIDTH, HIDDEN)]
PROMPT_TOKENS, BATCH_TOKENS = 16, 256


def weights(size: int) -> list[torch.Tensor]:
    """`size` bytes, the same each time: as many layers as fit, and last the rest as the head."""
    torch.manual_seed(0)
    layers, rest = divmod(size // DTYPE.itemsize, sum(rows * columns for rows, columns in LAYER))
    return [matrix(*shape) for shape in [*LAYER * layers, (rest // WIDTH, WIDTH)]]


def forward(matrices: list[torch.Tensor], state: torch.Tensor) -> torch.Tensor:
    """Uses every weight. A sum takes the place of attention, which has none."""

    def project(state: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
        return functional.linear(functional.rms_norm(state, (WIDTH,), eps=1e-5), matrix)

    for first in range(0, len(matrices) - 1, len(LAYER)):
        qkv, out, gate_up, down = matrices[first : first + len(LAYER)]
        queries, keys, values = project(state, qkv).split([WIDTH, KEYS, KEYS], 1)
        state = state + functional.linear(queries + (keys + values).repeat(1, WIDTH // KEYS), out)
        gate, up = project(state, gate_up).chunk(2, 1)
        state = state + functional.linear(functional.silu(gate) * up, down)
    return project(state, matrices[-1])


class Resident(TorchWorkload):
    """A model of `size` MiB, whose answer must equal its first, bit for bit."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size << 20
        self.prompt = torch.randn(PROMPT_TOKENS, WIDTH, dtype=DTYPE, device=DEVICE)
        self.weights = weights(self.size)
        answer = forward(self.weights, self.prompt)
        if not answer.isfinite().all():
            raise RuntimeError("the model's output is not finite")
        self.expected = answer.view(torch.int16)

    def submit(self) -> None:
        self.faults += (forward(self.weights, self.prompt).view(torch.int16) != self.expected).any()


class OnDemand(Resident):
    """At rest it holds no weights. A request allocates them, and fills them on the device."""

    def submit(self) -> None:
        self.weights = self.weights or weights(self.size)
        super().submit()

    def rest(self) -> None:
        self.weights = []
        super().rest()


class LargeTraining(TorchWorkload):
    """Training whose weights and gradients take `size` MiB together. Its losses must be finite."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.batch = torch.randn(BATCH_TOKENS, WIDTH, dtype=DTYPE, device=DEVICE)
        self.weights = [each.requires_grad_() for each in weights((size << 20) // 2)]
        self.optimizer = torch.optim.SGD(self.weights, lr=1e-4)

    def submit(self) -> None:
        self.optimizer.zero_grad()
        loss = forward(self.weights, self.batch).float().square().mean()
        torch.autograd.backward(loss)
        self.optimizer.step()
        self.faults += ~loss.detach().isfinite()
