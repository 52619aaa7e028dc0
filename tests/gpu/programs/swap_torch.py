"""swap_torch.py KIND: PyTorch in steps. See `stepping.py`, and `KINDS` below."""

import itertools
import os
import sys
from collections.abc import Callable, Iterator

import torch
import torch.distributed as dist
from common import MODULUS, residues, show
from stepping import STORE_BYTES, steps
from torch import Tensor, multiprocessing, nn

DEVICE = "cuda"
SIZE = 1024
PATIENCE = 60


def matrix(seed: int) -> Tensor:
    return torch.from_numpy(residues(SIZE, seed)).to(DEVICE)


def training() -> Iterator[Tensor]:
    """With uploads from pinned memory, batches of three sizes, and frees that reach the driver."""
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    convolutions = [nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 4, 3, 2, 1)]
    model = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(4096, SIZE), nn.GELU(), nn.Dropout(0.1))
    model = nn.Sequential(model, nn.Linear(SIZE, 16)).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    images = torch.randn(32, 3, 64, 64).pin_memory()
    for step in itertools.count():
        batch = images[: 16 + step % 3 * 8].to(DEVICE, non_blocking=True)
        optimizer.zero_grad()
        output = model(batch)
        (output - torch.randn_like(output)).square().mean().backward()
        optimizer.step()
        if step % 5 == 0:
            torch.cuda.empty_cache()
        yield output.detach()


def graphs() -> Iterator[Tensor]:
    """One graph lasts through all moves. Another is captured anew in each step, so moves meet captures."""
    state, weights = matrix(0), matrix(1)

    def captured(advance: Callable[[], Tensor], stream: torch.cuda.Stream) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            for _ in range(10):
                state.copy_((advance() + weights) % MODULUS)
        return graph

    state @ weights  # cuBLAS cannot set itself up during a capture.
    lasting = captured(lambda: state @ weights, torch.cuda.Stream())
    other = torch.cuda.Stream()  # The end of a graph may free what cuBLAS keeps for its stream.
    while True:
        fresh = captured(lambda: state * 2, other)
        for graph in (lasting, fresh, lasting):
            graph.replay()
        yield state[0]


def compiled() -> Iterator[Tensor]:
    @torch.compile(fullgraph=True, mode="reduce-overhead")
    def advance(state: Tensor, weights: Tensor) -> Tensor:
        return (state @ weights + state.sum(0) + weights) % MODULUS

    state, weights = matrix(0), matrix(1)
    while True:
        for _ in range(10):
            torch.compiler.cudagraph_mark_step_begin()
            state = advance(state, weights).clone()
        yield state[0]


def partner(inbox: multiprocessing.Queue, outbox: multiprocessing.Queue) -> None:
    """Changes each tensor that it gets, and answers with one of its own."""
    weights = matrix(1)
    while (state := inbox.get()) is not None:
        state.add_(weights).remainder_(MODULUS)
        product = state @ weights
        torch.cuda.synchronize()
        outbox.put(product)


def shared() -> Iterator[Tensor]:
    context = multiprocessing.get_context("spawn")
    inbox, outbox = context.Queue(), context.Queue()
    context.Process(target=partner, args=(inbox, outbox), daemon=True).start()
    state = matrix(0)
    while True:
        inbox.put(state)
        state = (outbox.get(timeout=PATIENCE) + state) % MODULUS
        yield state[0]


def collectives() -> Iterator[Tensor]:
    """With one rank most are copies, but the exchange with itself runs NCCL's kernel."""
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    state, weights, received = matrix(0), matrix(1), matrix(2)
    try:
        while True:
            product = state @ weights + weights
            dist.all_reduce(product, dist.ReduceOp.AVG)
            dist.all_to_all_single(received, product)
            dist.all_gather_into_tensor(state, received % MODULUS)
            yield state[0]
    finally:
        dist.destroy_process_group()


KINDS = {kind.__name__: kind for kind in (training, graphs, compiled, shared, collectives)}

if __name__ == "__main__":
    torch.manual_seed(0)
    store = torch.randint(1 << 24, (24, STORE_BYTES // 24 // 8), device=DEVICE)
    results = KINDS[sys.argv[1]]()
    for step in steps():
        store[step % len(store)] += step  # So that an old copy on the host would show.
        sums = store.sum(1)
        show(step, torch.cat([next(results).flatten().double(), sums.double()]).cpu())
    results.close()
