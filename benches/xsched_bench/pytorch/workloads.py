"""Image models, and jobs that are bound by arithmetic, by memory and by the bus."""

import torch
from torchvision import models

from .base import DEVICE, Graph, TorchWorkload

MIB = 1 << 20


def random_images(batch: int) -> torch.Tensor:
    return torch.randn(batch, 3, 224, 224, device=DEVICE).contiguous(memory_format=torch.channels_last)


def random_words(mebibytes: int) -> torch.Tensor:
    return torch.randint(1 << 24, (mebibytes * MIB // 8,), dtype=torch.int64, device=DEVICE)


class Inference(TorchWorkload):
    """ResNet-152 in half precision as one graph, whose output must equal its first, bit for bit."""

    def __init__(self, size: int, uploads: bool = False, timed: bool = False) -> None:
        super().__init__()
        with torch.device(DEVICE):
            self.model = models.resnet152()
        for block in self.model.modules():
            if isinstance(block, models.resnet.Bottleneck):
                # Untrained weights would overflow half precision.
                torch.nn.init.constant_(block.bn3.weight, 0.1)
        self.model.eval().requires_grad_(False).half().to(memory_format=torch.channels_last)
        self.images = random_images(size).half()
        self.on_host = self.images.cpu().pin_memory() if uploads else None
        self.expected = torch.zeros(size, 1000, dtype=torch.int16, device=DEVICE)
        self.replayed = torch.zeros_like(self.faults)
        self.submitted = 0

        with torch.backends.cudnn.flags(enabled=True, deterministic=True):
            self.graph = Graph(self.forward, timed)
        self.submit()
        if not self.graph.output.isfinite().all():
            raise RuntimeError("the model's output is not finite")
        self.expected.copy_(self.graph.output.view(torch.int16))
        self.faults.zero_()
        self.replayed.fill_(self.submitted)

    def forward(self) -> torch.Tensor:
        output: torch.Tensor = self.model(self.images)
        self.faults += (output.view(torch.int16) != self.expected).any()
        self.replayed += 1
        if self.on_host is not None:
            self.images.zero_()  # So that a lost upload shows.
        return output

    def submit(self) -> None:
        if self.on_host is not None:
            self.images.copy_(self.on_host, non_blocking=True)
        self.graph.replay()
        self.submitted += 1

    def device_seconds(self) -> list[float]:
        return self.graph.device_seconds()

    def check(self) -> None:
        super().check()
        if (replayed := self.replayed.item()) != self.submitted:
            raise RuntimeError(f"{replayed} of {self.submitted} requests ran")


class Training(TorchWorkload):
    """Eager ResNet-50 training with autocast, whose losses must be finite."""

    def __init__(self, size: int) -> None:
        super().__init__()
        with torch.device(DEVICE):
            self.model = models.resnet50().to(memory_format=torch.channels_last)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.001, momentum=0.9)
        self.images = random_images(size)
        self.labels = torch.randint(1000, (size,), device=DEVICE)

    def warm_up(self) -> None:
        """Warms up on a small batch, since the workers of all arms take memory for this at once."""
        self.step(self.images[:8], self.labels[:8])

    def submit(self) -> None:
        self.step(self.images, self.labels)

    def step(self, images: torch.Tensor, labels: torch.Tensor) -> None:
        self.optimizer.zero_grad()
        with torch.autocast(DEVICE, dtype=torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(self.model(images), labels)
        torch.autograd.backward(loss)
        self.optimizer.step()
        self.faults += ~loss.detach().isfinite()

    def rest(self) -> None:
        self.optimizer.zero_grad()  # A gradient may keep a large block of the allocator alive.
        super().rest()


class Products(TorchWorkload):
    """Products of square bf16 matrices of random data, whose checksum must equal the first."""

    is_large = True

    def __init__(self, size: int) -> None:
        super().__init__()
        self.left, self.right = torch.randn(2, size, size, dtype=torch.bfloat16, device=DEVICE)
        self.expected = self.checksum()

    def checksum(self) -> torch.Tensor:
        return (self.left @ self.right).view(torch.int32).sum(dtype=torch.int32)

    def submit(self) -> None:
        self.faults += self.checksum() != self.expected


class Sweeps(TorchWorkload):
    """Adds one to every word of `size` MiB, again and again. Their sum must keep up."""

    is_large = True
    PASSES = 16

    def __init__(self, size: int) -> None:
        super().__init__()
        self.words = random_words(size)
        self.expected = self.words.sum()

    def submit(self) -> None:
        for _ in range(self.PASSES):
            self.words += 1
        self.expected += self.PASSES * self.words.numel()
        self.faults += self.words.sum() != self.expected


class Copies(TorchWorkload):
    """Uploads two pinned buffers of `size` MiB to one place in turn, and compares each one's sum."""

    is_large = True

    def __init__(self, size: int) -> None:
        super().__init__()
        self.buffers = []
        for _ in range(2):
            self.words = random_words(size)
            on_host = torch.empty(self.words.shape, dtype=self.words.dtype, pin_memory=True)
            self.buffers.append((on_host.copy_(self.words), self.words.sum()))

    def submit(self) -> None:
        for on_host, expected in self.buffers:
            self.words.copy_(on_host, non_blocking=True)
            self.faults += self.words.sum() != expected
