import lib as ml

classes = ("plane", "car", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
trainloader = ml.data.DataLoader(*ml.data.load_digits(train=True), batch_size=4, shuffle=True)
images, labels = ml.data.load_digits(train=False)

net = ml.nn.mlp(64, 32, 10)
optimizer = ml.optim.SGD(net.parameters(), lr=0.002, momentum=0.9)

for epoch in range(2):
    running_loss = 0.0
    for i, (inputs, targets) in enumerate(trainloader):
        optimizer.zero_grad()
        loss, grad = ml.nn.cross_entropy(net(inputs), targets)
        net.backward(grad)
        optimizer.step()
        running_loss += loss
        if i % 50 == 49:
            print(f"[{epoch + 1}, {i + 1:5d}] loss: {running_loss / 50:.3f}")
            running_loss = 0.0
print("Finished Training")

right = net(images).argmax(axis=1) == labels
print(f"Accuracy of the network on the {len(labels)} test images: {100 * right.sum() // len(labels)} %")
for c, name in enumerate(classes):
    print(f"Accuracy for class: {name:5s} is {100 * right[labels == c].mean():.1f} %")
