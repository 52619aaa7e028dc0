"""torch_workers.py FOLDER: trains under torchrun. The workers wait for each other in Gloo's collectives.

Each writes a byte for each step to FOLDER/RANK. After SIGTERM they agree to stop, and say so with a digest.
"""

import hashlib
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist

told = []
signal.signal(signal.SIGTERM, lambda *_: told.append(True))
dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.Sequential(*(torch.nn.Linear(512, 512, bias=False) for _ in range(2))).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
torch.manual_seed(1 + dist.get_rank())
batch = torch.randn(1 << 17, 512, device="cuda")
count = os.open(Path(sys.argv[1]) / str(dist.get_rank()), os.O_CREAT | os.O_WRONLY | os.O_APPEND)

while True:
    optimizer.zero_grad()
    for _ in range(4):
        model(batch).square().mean().backward()
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)
    optimizer.step()
    os.write(count, b".")
    stops = torch.tensor(len(told))
    dist.all_reduce(stops)
    if stops:
        break

digest = hashlib.sha256(b"".join(each.detach().cpu().numpy().tobytes() for each in model.parameters()))
os.write(1, f"saved {digest.hexdigest()}\n".encode())
