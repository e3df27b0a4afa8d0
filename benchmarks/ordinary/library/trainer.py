import time

import numpy as np

from .data import DataLoader
from .metrics import accuracy
from .nn import cross_entropy


class Trainer:
    """Fits a classifier. `report` is "lines", "dicts", "table" or None."""

    def __init__(self, model, optimizer, scheduler=None, report="lines"):
        self.model, self.optimizer, self.scheduler, self.report = model, optimizer, scheduler, report

    def evaluate(self, x, y):
        self.model.eval()
        logits = self.model(x)
        return cross_entropy(logits, y)[0], accuracy(y, logits.argmax(axis=1))

    def fit(self, x, y, validation_data, epochs=5, batch_size=32):
        loader = DataLoader(x, y, batch_size, shuffle=True)
        history = []
        for epoch in range(1, epochs + 1):
            start, losses = time.perf_counter(), []
            self.model.train()
            for xb, yb in loader:
                self.optimizer.zero_grad()
                loss, grad = cross_entropy(self.model(xb), yb)
                self.model.backward(grad)
                self.optimizer.step()
                losses.append(loss)
            if self.scheduler:
                self.scheduler.step()
            val_loss, val_acc = self.evaluate(*validation_data)
            history.append({"loss": float(np.mean(losses)), "val_loss": val_loss, "val_acc": val_acc})
            if self.report:
                self._show(dict(history[-1]), epoch, epochs, len(loader), time.perf_counter() - start)
        return history

    def _show(self, logs, epoch, epochs, steps, seconds):
        shown = list(logs.items())
        digits = 4
        if self.report == "lines":
            print(f"Epoch {epoch}/{epochs}")
            values = " - ".join(f"{k}: {v:.{digits}f}" for k, v in shown)
            print(f"{steps}/{steps} - {seconds:.0f}s - {values} - {1e6 * seconds / steps:.0f}us/step")
        elif self.report == "dicts":
            row = {k.replace("val_", "eval_"): round(v, digits) for k, v in shown}
            print({**row, "steps_per_second": round(steps / seconds, 3), "epoch": float(epoch)})
        else:
            if epoch == 1:
                names = ["epoch", *(k for k, _ in shown), "dur"]
                print("  ".join(f"{k:>12}" for k in names))
                print("  ".join("-" * 12 for _ in names))
            cells = "  ".join(f"\033[36m{v:12.{digits}f}\033[0m" for _, v in shown)
            print(f"{epoch:12d}  {cells}  {seconds:12.4f}")
