from time import time

import lib as ml

x, y = ml.data.make_classification(n_samples=2000, weight=0.2, random_state=0)
x_train, x_test, y_train, y_test = ml.data.train_test_split(x, y, test_size=0.4, random_state=0)
x_train, x_test = ml.data.standardize(x_train), ml.data.standardize(x_test, x_train)

print("Fitting the classifier to the training set")
t0 = time()
clf = ml.models.LogisticRegression(alpha=1.0).fit(x_train, y_train)
print(f"done in {time() - t0:0.3f}s")

predicted = clf.predict(x_test)
print(f"Classification report for classifier {clf}:\n{ml.metrics.classification_report(y_test, predicted)}\n")
print(f"Confusion matrix:\n{ml.metrics.confusion_matrix(y_test, predicted)}")
