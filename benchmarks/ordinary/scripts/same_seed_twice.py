import lib as ml
import numpy as np

train, test = ml.data.load_digits(n=400), ml.data.load_digits(train=False, n=300)


def experiment(seed):
    ml.manual_seed(seed)
    model = ml.nn.mlp(64, 32, 10, dropout=0.3)
    trainer = ml.Trainer(model, ml.optim.Adam(model.parameters(), lr=0.01), report=None)
    return trainer.fit(*train, test, epochs=4)[-1]


first, second = experiment(123), experiment(123)
print(f"run 1: val_loss={first['val_loss']:.6f} val_acc={first['val_acc']:.4f}")
print(f"run 2: val_loss={second['val_loss']:.6f} val_acc={second['val_acc']:.4f}")
print("identical:", np.isclose(first["val_loss"], second["val_loss"]))
