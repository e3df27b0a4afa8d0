import random

import numpy as np


def manual_seed(seed):
    random.seed(seed)
    np.random.seed(seed)


def get_rng(seed=None):
    """None means numpy's global stream; a generator is used as it is."""
    if seed is None:
        return np.random
    return np.random.RandomState(seed) if isinstance(seed, int) else seed


def softmax(z):
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)
