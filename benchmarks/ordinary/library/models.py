import numpy as np

from .metrics import accuracy, rmse
from .nn import sigmoid
from .utils import get_rng


class LogisticRegression:
    def __init__(self, alpha=1.0, max_iter=60):
        self.alpha, self.max_iter = alpha, max_iter

    def fit(self, x, y):
        self.coef, self.intercept = np.zeros(x.shape[1]), 0.0
        penalty = self.alpha / len(x)
        for _ in range(self.max_iter):
            error = sigmoid(x @ self.coef + self.intercept) - y
            self.coef = (self.coef - x.T @ error / len(x)) / (1 + penalty)
            self.intercept -= error.mean()
        return self

    def predict(self, x):
        return (x @ self.coef + self.intercept > 0).astype(int)

    def __repr__(self):
        return f"LogisticRegression(alpha={self.alpha})"


class KNeighbors:
    def __init__(self, k=5):
        self.k = k

    def fit(self, x, y):
        self.x, self.y = x, y
        return self

    def predict(self, x):
        nearest = np.argsort(distances(x, self.x), axis=1)[:, : self.k]
        return np.eye(self.y.max() + 1)[self.y[nearest]].sum(axis=1).argmax(axis=1)


def distances(a, b):
    return (a**2).sum(axis=1)[:, None] - 2 * a @ b.T + (b**2).sum(axis=1)


class KMeans:
    def __init__(self, n_clusters, n_init=3, random_state=None):
        self.k, self.n_init, self.random_state = n_clusters, n_init, random_state

    def _run(self, x, rng):
        centers = x[rng.choice(len(x), self.k, replace=False)]
        labels = distances(x, centers).argmin(axis=1)
        for _ in range(30):
            members = np.eye(self.k)[labels]
            centers = members.T @ x / np.maximum(members.sum(axis=0), 1)[:, None]
            previous, labels = labels, distances(x, centers).argmin(axis=1)
            if (previous == labels).all():
                break
        return float(((x - centers[labels]) ** 2).sum()), labels

    def fit(self, x):
        rng = get_rng(self.random_state)
        runs = [self._run(x, rng) for _ in range(self.n_init)]
        self.inertia, self.labels = min(runs, key=lambda run: run[0])
        return self


class PCA:
    def __init__(self, n_components):
        self.k = n_components

    def fit(self, x):
        self.mean = x.mean(axis=0)
        _, vectors = np.linalg.eigh(np.cov(x.T))
        self.components = vectors[:, ::-1][:, : self.k].T
        return self

    def reconstruct(self, x):
        return (x - self.mean) @ self.components.T @ self.components + self.mean


def boost(params, train, evals, rounds=40, verbose_eval=5):
    """Gradient boosting of stumps. Returns the last predictions for each set in `evals`."""
    x, y = train
    rng = get_rng(params.get("seed", 0))
    cuts = np.quantile(x, np.linspace(0.05, 0.95, 15), axis=0)

    def sides(rows):
        return (rows[:, None, :] <= cuts).reshape(len(rows), -1).astype(float)

    left, fitted = sides(x), np.full(len(y), y.mean())
    eval_left = {name: sides(rows) for name, (rows, _) in evals.items()}
    out = {name: np.full(len(rows), y.mean()) for name, rows in eval_left.items()}
    for i in range(rounds):
        used = rng.uniform(size=len(y)) < params.get("subsample", 1.0)
        residual = (y - fitted) * used
        n_left, sum_left = used @ left, residual @ left
        low, high = sum_left / (n_left + 1), (residual.sum() - sum_left) / (used.sum() - n_left + 1)
        best = np.argmax(low**2 * n_left + high**2 * (used.sum() - n_left))
        eta = params.get("eta", 0.3)
        fitted += eta * np.where(left[:, best], low[best], high[best])
        for name in out:
            out[name] += eta * np.where(eval_left[name][:, best], low[best], high[best])
        if i % verbose_eval == 0 or i == rounds - 1:
            scores = {name: rmse(evals[name][1], out[name]) for name in out}
            print(f"[{i}]\t" + "\t".join(f"{name}-rmse:{v:.5f}" for name, v in scores.items()))
    return out


def cross_val_score(model, x, y, cv=5, random_state=None):
    rows = get_rng(random_state).permutation(len(x))
    scores = []
    for test in np.array_split(rows, cv):
        train = np.setdiff1d(rows, test)
        scores.append(accuracy(y[test], model.fit(x[train], y[train]).predict(x[test])))
    return np.array(scores)


def grid_search(estimator, grid, x, y, cv=3, random_state=None):
    print(f"Fitting {cv} folds for each of {len(grid)} candidates, totalling {cv * len(grid)} fits")
    results = [(p, cross_val_score(estimator(**p), x, y, cv, random_state)) for p in grid]
    best = max(results, key=lambda result: result[1].mean())[0]
    return estimator(**best).fit(x, y), best, results
