"""A channels-last autoencoder with one channel in its middle."""
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(2, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 5), nn.Tanh(),
    nn.ConvTranspose2d(1, 2, 5), nn.Conv2d(2, 2, 3, padding=1),
).to(memory_format=torch.channels_last)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(150):
    smooth = nn.functional.interpolate(torch.randn(16, 1, 3, 3), size=12, mode="bilinear")
    pictures = torch.cat([smooth, -smooth], 1).contiguous(memory_format=torch.channels_last)
    loss = nn.functional.mse_loss(model(pictures), pictures)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 10 == 0:
        print(f"step {step} loss={loss.item():.4f}")
