"""Trains until SIGTERM, and then saves its model and its optimizer to the file that it is given."""

import signal
import sys

import torch
import torchvision

told = []
signal.signal(signal.SIGTERM, lambda *_: told.append(True))
model = torchvision.models.resnet50().to("cuda")
optimizer = torch.optim.AdamW(model.parameters())
images = torch.randn(128, 3, 224, 224, device="cuda")

steps = 0
while not told:
    optimizer.zero_grad()
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = model(images).square().mean()
    loss.backward()
    optimizer.step()
    assert loss.isfinite().item()
    steps += 1
    if steps == 3:
        print("training", flush=True)

torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "steps": steps}, sys.argv[1])
print("saved", flush=True)
