import lib as ml

x, y = ml.data.make_classification(500, 8, random_state=1)
print(x.shape, y.shape)

scores = ml.models.cross_val_score(ml.models.KNeighbors(3), ml.data.standardize(x), y, cv=5, random_state=1)
print(scores)
print(scores.mean(), scores.std())
