import numpy as np


class Optimizer:
    def __init__(self, params, lr):
        self.params, self.lr, self.t = params, lr, 0
        self.m = [np.zeros_like(p.data) for p in params]
        self.v = [np.zeros_like(p.data) for p in params]

    def zero_grad(self):
        for p in self.params:
            p.grad[...] = 0

    def step(self):
        self.t += 1
        for p, m, v in zip(self.params, self.m, self.v, strict=True):
            self.update(p, m, v)


class SGD(Optimizer):
    def __init__(self, params, lr=0.01, momentum=0.0):
        super().__init__(params, lr)
        self.momentum = momentum

    def update(self, p, m, v):
        m[...] = self.momentum * m + p.grad
        p.data -= self.lr * m


class Adam(Optimizer):
    def __init__(self, params, lr=0.001, betas=(0.9, 0.999), weight_decay=0.0):
        super().__init__(params, lr)
        self.betas, self.weight_decay = betas, weight_decay

    def update(self, p, m, v):
        b1, b2 = self.betas
        m += (1 - b1) * (p.grad - m)
        v += (1 - b2) * (p.grad**2 - v)
        p.data *= 1 - self.lr * self.weight_decay
        p.data -= self.lr * m / (1 - b1**self.t) / (np.sqrt(v / (1 - b2**self.t)) + 1e-8)


class StepLR:
    def __init__(self, optimizer, step_size=1, gamma=0.1):
        self.optimizer, self.step_size, self.gamma = optimizer, step_size, gamma
        self.base, self.epoch = optimizer.lr, 0

    def step(self):
        self.epoch += 1
        self.optimizer.lr = self.base * self.gamma ** (self.epoch // self.step_size)


def clip_grad_norm(params, max_norm):
    norm = float(np.sqrt(sum((p.grad**2).sum() for p in params)))
    for p in params:
        p.grad *= min(1.0, max_norm / (norm + 1e-6))
    return norm
