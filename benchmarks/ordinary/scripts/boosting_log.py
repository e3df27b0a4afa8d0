import lib as ml

x, y = ml.data.make_regression(n_samples=800, random_state=7)
x_train, x_test, y_train, y_test = ml.data.train_test_split(x, y, random_state=7)

params = {"eta": 0.3, "subsample": 0.8, "seed": 27}
watchlist = {"train": (x_train, y_train), "eval": (x_test, y_test)}

print("Starting training...")
predictions = ml.models.boost(params, (x_train, y_train), watchlist, rounds=60, verbose_eval=5)
print(f"The RMSE of prediction is: {ml.metrics.rmse(y_test, predictions['eval'])}")
