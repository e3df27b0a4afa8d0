"""The worst case for tracing: many steps of operations that take a few microseconds each."""

import os

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.001)
for _ in range(20_000):
    points = torch.randn(8, 4)
    loss = (model(points) - points.sum(1, keepdim=True).sin()).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

# A failure that no operation causes, so that a healthy upgrade gets a diagnosis.
assert torch.__version__.partition("+")[0] != os.environ["FAILS_ON"]
