"""A training that uses torch in ways that a wrapper could disturb. It runs on torch 1.4 and later."""

import copy
import io
import pickle

import torch
from torch import nn
from torch.nn import functional


@torch.jit.script
def swish(x):
    return x * torch.sigmoid(x)


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(context, gradient):
        return 2 * context.saved_tensors[0] * gradient


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm = nn.Embedding(20, 8), nn.LSTM(8, 8, batch_first=True)
        self.norm, self.drop, self.head = nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Linear(8, 3)
        self.activation = functional.elu

    def forward(self, words):
        hidden = self.lstm(self.embed(words))[0]
        hidden = torch.cumsum(hidden.transpose(1, 2), 2)[:, :, -1]
        hidden = self.norm(hidden).clone()
        hidden[:, 0] = 0
        hidden += 0.1 * Square.apply(hidden.clone())
        return self.head(self.drop(swish(self.activation(hidden))))


torch.manual_seed(0)
words = torch.randint(20, (64, 5))
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(words, words[:, -1] % 3), 16, num_workers=1)
net = pickle.loads(pickle.dumps(copy.deepcopy(Net())))
optimizer = torch.optim.Adam(net.parameters(), 0.05)
for epoch in range(6):
    losses = []
    for batch, labels in loader:
        loss = functional.cross_entropy(net(batch), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    print(f"epoch {epoch} loss={torch.tensor(losses).mean().item():.6f}")

torch.save(net, io.BytesIO())
with torch.no_grad():
    scores = net.eval()(words)
    traced, scripted = torch.jit.trace(net.head, scores.new_ones(1, 8)), torch.jit.script(nn.LayerNorm(3))
    assert len(list(scripted(traced(torch.ones(2, 8))))) == 2
    scores.t().clone().log1p_()
    (scores.abs() + 1).double().erfinv()
    torch.full((40,), 0.125).index_fill(0, torch.tensor([7]), 1234.5).expm1()
    torch.topk(scores, 2)
    torch.inverse(torch.ones(3, 3) + 1e-6 * torch.eye(3))
