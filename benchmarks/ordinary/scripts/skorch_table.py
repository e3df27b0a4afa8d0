import lib as ml

ml.manual_seed(0)

x, y = ml.data.make_classification(1000, 20, random_state=0)
x_train, x_valid, y_train, y_valid = ml.data.train_test_split(ml.data.standardize(x), y, test_size=0.3)

module = ml.nn.mlp(20, 16, 2, dropout=0.2)
optimizer = ml.optim.SGD(module.parameters(), lr=0.01, momentum=0.9)
net = ml.Trainer(module, optimizer, ml.optim.StepLR(optimizer, step_size=5, gamma=0.3), report="table")
net.fit(x_train, y_train, (x_valid, y_valid), epochs=10)
