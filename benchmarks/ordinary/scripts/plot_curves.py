import lib as ml
import matplotlib.pyplot as plt

ml.manual_seed(7)
model = ml.nn.mlp(64, 32, 10, dropout=0.4)
optimizer = ml.optim.Adam(model.parameters(), lr=0.004)
trainer = ml.Trainer(model, optimizer, ml.optim.StepLR(optimizer, 4, 0.5), report=None)
history = trainer.fit(*ml.data.load_digits(n=400), ml.data.load_digits(train=False), epochs=10)

plt.plot([row["loss"] for row in history])
plt.plot([row["val_loss"] for row in history])
plt.title("model loss")
plt.xlabel("epoch")
plt.legend(["train", "test"], loc="upper right")
plt.show()
