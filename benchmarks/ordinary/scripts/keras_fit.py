import lib as ml
import numpy as np

np.random.seed(1337)  # for reproducibility

x, y = ml.data.load_digits(n=800)
x_train, x_val, y_train, y_val = ml.data.train_test_split(x, y, test_size=0.25, random_state=42)
print("x_train shape:", x_train.shape)
print(len(x_train), "train samples")
print(len(x_val), "validation samples")

model = ml.nn.mlp(64, 64, 10, dropout=0.3)
print(model)
trainer = ml.Trainer(model, ml.optim.Adam(model.parameters(), lr=0.005))
trainer.fit(x_train, y_train, validation_data=(x_val, y_val), epochs=8, batch_size=64)

score = trainer.evaluate(*ml.data.load_digits(train=False))
print("Test loss:", score[0])
print("Test accuracy:", score[1])
