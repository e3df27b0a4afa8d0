import csv
import sys
import time

import lib as ml
import numpy as np

rng = np.random.default_rng(123)
x, y = ml.data.load_digits(n=400)

writer = csv.writer(sys.stdout)
writer.writerow(["k", "inertia", "purity", "largest", "fit_s"])
for k in (4, 6, 8, 10, 12):
    start = time.perf_counter()
    km = ml.models.KMeans(k, random_state=rng).fit(x)
    purity = ml.metrics.confusion_matrix(y, km.labels).max(axis=0).sum() / len(y)
    largest = np.bincount(km.labels).max()
    writer.writerow([k, round(km.inertia, 1), round(purity, 3), largest, round(time.perf_counter() - start, 4)])
