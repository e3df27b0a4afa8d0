import numpy as np

from .utils import get_rng


def load_digits(train=True, n=600):
    """Noisy 8x8 glyphs of 10 classes, mirror-symmetric. Stands in for a download, so it never varies."""
    half = np.random.RandomState(7).uniform(size=(10, 8, 4)) > 0.5
    glyphs = np.concatenate([half, half[:, :, ::-1]], axis=2).reshape(10, 64)
    source = np.random.RandomState(11 if train else 12)
    y = source.permutation(n) % 10
    return glyphs[y] - 0.5 + source.normal(size=(n, 64)), y


def make_classification(n_samples=400, n_features=10, weight=0.5, random_state=None):
    rng = get_rng(random_state)
    y = (rng.uniform(size=n_samples) < weight).astype(int)
    x = rng.normal(size=(n_samples, n_features))
    x[:, :4] += 0.9 * y[:, None]
    return x * np.geomspace(30, 0.3, n_features), y


def make_regression(n_samples=400, noise=0.5, random_state=None):
    rng = get_rng(random_state)
    x = rng.uniform(-1, 1, size=(n_samples, 5))
    y = 3 * x[:, 0] + 2 * np.sin(3 * x[:, 1]) + 2 * x[:, 2] ** 2
    return x, y + noise * rng.normal(size=n_samples)


def train_test_split(x, y, test_size=0.25, random_state=None):
    order = get_rng(random_state).permutation(len(x))
    test, train = np.split(order, [int(len(x) * test_size)])
    return x[train], x[test], y[train], y[test]


def standardize(x, reference=None):
    reference = x if reference is None else reference
    return (x - reference.mean(axis=0)) / reference.std(axis=0)


def random_flip(x):
    images = x.reshape(-1, 8, 8)
    flip = np.random.uniform(size=len(x)) < 0.5
    return np.where(flip[:, None, None], images[:, :, ::-1], images).reshape(x.shape)


class DataLoader:
    def __init__(self, x, y, batch_size=32, shuffle=False, transform=None, seed=None):
        self.x, self.y, self.batch_size = x, y, batch_size
        self.shuffle, self.transform, self.rng = shuffle, transform, get_rng(seed)

    def __len__(self):
        return -(-len(self.x) // self.batch_size)

    def _order(self):
        return self.rng.permutation(len(self.x))

    def __iter__(self):
        order = self._order() if self.shuffle else np.arange(len(self.x))
        for start in range(0, len(order), self.batch_size):
            rows = order[start : start + self.batch_size]
            yield self.transform(self.x[rows]) if self.transform else self.x[rows], self.y[rows]
