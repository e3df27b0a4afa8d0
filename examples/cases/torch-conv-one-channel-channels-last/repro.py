"""A channels-last classifier of grey images is trained in batches, and then scores one image at a time."""
import torch
from torch import nn

torch.manual_seed(0)


def images(count):
    """A bright bar lies or stands somewhere in noise."""
    labels, pictures = torch.randint(2, (count,)), 0.3 * torch.randn(count, 1, 12, 12)
    for picture, label, at in zip(pictures, labels, torch.randint(12, (count,))):
        (picture[0] if label else picture[0].t())[at] += 1
    return pictures, labels


model = nn.Sequential(
    nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2),
    nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 2),
).to(memory_format=torch.channels_last)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(100):
    pictures, labels = images(32)
    loss = nn.functional.cross_entropy(model(pictures), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 10 == 0:
        print(f"step {step} loss={loss.item():.4f}")

model.eval()
with torch.no_grad():
    hits = [model(picture[None]).argmax().item() == label for picture, label in zip(*images(200))]
print(f"test_accuracy={sum(hits) / len(hits):.3f}")
