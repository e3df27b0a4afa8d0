import lib as ml

ml.manual_seed(42)
x, y = ml.data.load_digits(train=True)
x_test, y_test = ml.data.load_digits(train=False)
loader = ml.data.DataLoader(x, y, batch_size=32, shuffle=True)

print("Using cpu device")
model = ml.nn.mlp(64, 48, 10)
print(model)
optimizer = ml.optim.SGD(model.parameters(), lr=0.1)

for t in range(5):
    print(f"Epoch {t + 1}\n-------------------------------")
    for batch, (xb, yb) in enumerate(loader):
        loss, grad = ml.nn.cross_entropy(model(xb), yb)
        model.backward(grad)
        optimizer.step()
        optimizer.zero_grad()
        if batch % 6 == 0:
            print(f"loss: {loss:>7f}  [{batch * 32 + len(xb):>5d}/{len(x):>5d}]")
    pred = model(x_test)
    test_loss, _ = ml.nn.cross_entropy(pred, y_test)
    correct = ml.metrics.accuracy(y_test, pred.argmax(axis=1))
    print(f"Test Error: \n Accuracy: {100 * correct:>0.1f}%, Avg loss: {test_loss:>8f} \n")
print("Done!")
