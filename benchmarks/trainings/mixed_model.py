"""A healthy model with convolutions, normalisation, attention and an LSTM. It runs on torch 1.4 and later."""

import os

import torch
from torch import nn

WIDTH, STEPS = int(os.environ.get("WIDTH", 32)), int(os.environ.get("STEPS", 100))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        self.rows = nn.Sequential(nn.Conv1d(64, WIDTH, 3, padding=1), nn.GroupNorm(4, WIDTH))
        self.attention = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0.0)
        self.lstm = nn.LSTM(WIDTH, WIDTH, num_layers=2)
        self.head = nn.Linear(WIDTH, 4)

    def forward(self, images):
        rows = self.rows(self.image(images).transpose(2, 3).flatten(1, 2)).permute(2, 0, 1)
        return self.head(self.lstm(self.attention(nn.functional.gelu(rows)))[0][-1])


torch.manual_seed(0)
model = Model()
optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
for step in range(STEPS):
    labels = torch.randint(4, (16,))
    images = torch.rand(16, 3, 16, 16) + 0.2 * labels.view(-1, 1, 1, 1).float()
    loss = nn.functional.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    print(f"step {step} loss={loss.item():.4f}")

# A failure that no operation causes, so that a healthy upgrade gets a diagnosis.
assert torch.__version__.partition("+")[0] != os.environ["FAILS_ON"]
