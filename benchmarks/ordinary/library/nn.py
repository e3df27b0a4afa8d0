import numpy as np

from .utils import softmax


class Parameter:
    def __init__(self, data):
        self.data, self.grad = data, np.zeros_like(data)


class Module:
    training = True
    params = ()

    def __repr__(self):
        return f"{type(self).__name__}()"


class Linear(Module):
    def __init__(self, n_in, n_out):
        bound = 1 / np.sqrt(n_in)
        self.weight = Parameter(np.random.uniform(-bound, bound, size=(n_in, n_out)))
        self.bias = Parameter(np.zeros(n_out))
        self.params = (self.weight, self.bias)

    def __call__(self, x):
        self.x = x
        return x @ self.weight.data + self.bias.data

    def backward(self, grad):
        self.weight.grad += self.x.T @ grad
        self.bias.grad += grad.sum(axis=0)
        return grad @ self.weight.data.T

    def __repr__(self):
        n_in, n_out = self.weight.data.shape
        return f"Linear({n_in}, {n_out})"


class ReLU(Module):
    def __call__(self, x):
        self.mask = x > 0
        return x * self.mask

    def backward(self, grad):
        return grad * self.mask


class Dropout(Module):
    def __init__(self, p=0.5):
        self.p, self.rng = p, np.random

    def __call__(self, x):
        if not self.training:
            self.keep = 1.0
            return x
        self.keep = (self.rng.random(x.shape) >= self.p) / (1 - self.p)
        return x * self.keep

    def backward(self, grad):
        return grad * self.keep


class Sequential:
    def __init__(self, *layers):
        self.layers = layers

    def __call__(self, x):
        for layer in self.layers:
            x = layer(x)
        return x

    def backward(self, grad):
        for layer in reversed(self.layers):
            grad = layer.backward(grad)
        return grad

    def parameters(self):
        return [p for layer in self.layers for p in layer.params]

    def train(self, mode=True):
        for layer in self.layers:
            layer.training = mode

    def eval(self):
        self.train(False)

    def __repr__(self):
        return "Sequential(\n" + "".join(f"  ({i}): {m}\n" for i, m in enumerate(self.layers)) + ")"


def mlp(n_in, hidden, n_out, dropout=0.0):
    extra = [Dropout(dropout)] if dropout else []
    return Sequential(Linear(n_in, hidden), ReLU(), *extra, Linear(hidden, n_out))


def cross_entropy(logits, y):
    """Like the other losses, returns the mean loss and its gradient."""
    p = softmax(logits)
    target = np.eye(logits.shape[1])[y]
    return float(-(target * np.log(p + 1e-12)).sum() / len(y)), (p - target) / len(y)


def bce_with_logits(logits, label):
    loss = np.logaddexp(0, logits) - label * logits
    return float(loss.mean()), (sigmoid(logits) - label) / len(logits)


def sigmoid(z):
    return 0.5 + 0.5 * np.tanh(z / 2)
