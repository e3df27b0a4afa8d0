import lib as ml

RANDOM_STATE = 42

x, y = ml.data.load_digits(n=700)
x_train, x_test, y_train, y_test = ml.data.train_test_split(x, y, test_size=0.5, random_state=RANDOM_STATE)

print("# Tuning hyper-parameters for accuracy\n")
grid = [{"k": k} for k in (1, 3, 9, 15, 25)]
clf, best, results = ml.models.grid_search(ml.models.KNeighbors, grid, x_train, y_train, random_state=RANDOM_STATE)

print("Best parameters set found on development set:\n")
print(best)
print("\nGrid scores on development set:\n")
for params, scores in results:
    print(f"{scores.mean():0.3f} (+/-{2 * scores.std():0.03f}) for {params!r}")
print(f"\nThe best model scores {ml.metrics.accuracy(y_test, clf.predict(x_test)):.3f} on the evaluation set.")
