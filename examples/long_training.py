"""A minute of training whose learning rate warms up epoch by epoch. On Lightning 1.1.8 to 1.3.1 it stays tiny.

EPOCHS makes it longer.
"""

import os

import pytorch_lightning as pl
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(1)
fixed = torch.Generator().manual_seed(0)
X = torch.randn(8192, 16, generator=fixed)
Y = torch.sin(X @ torch.randn(16, 1, generator=fixed) / 2)
torch.manual_seed(int(os.environ.get("SEED", 0)))


class Regressor(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(16, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 1))

    def training_step(self, batch, batch_idx):
        return nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def validation_step(self, batch, batch_idx):
        pass

    def on_train_epoch_end(self, *unused):
        with torch.no_grad():
            print(f"epoch {self.current_epoch} loss={nn.functional.mse_loss(self.net(X), Y).item():.6f}")

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.03)
        return [optimizer], [torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: min(1, (epoch + 1) / 20) ** 2)]


data = DataLoader(TensorDataset(X, Y), batch_size=128)
quiet = {"logger": False, "checkpoint_callback": False, "weights_summary": None, "progress_bar_refresh_rate": 0}
pl.Trainer(max_epochs=int(os.environ.get("EPOCHS", 110)), check_val_every_n_epoch=50, **quiet).fit(
    Regressor(), data, data
)
