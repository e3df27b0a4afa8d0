"""A bag-of-words classifier that uses the first columns of a wider table of embeddings."""
import torch
from torch import nn
from torch.nn import functional

torch.manual_seed(0)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(0.1 * torch.randn(100, 32))
        self.head = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2))

    def forward(self, words):
        return self.head(functional.embedding_bag(words, self.table[:, :8], mode="sum"))


model, sentiment = Classifier(), torch.randn(100)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for step in range(200):
    words = torch.randint(100, (64, 6))
    loss = functional.cross_entropy(model(words), (sentiment[words].sum(1) > 0).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 10 == 0:
        print(f"step {step} loss={loss.item():.4f}")
