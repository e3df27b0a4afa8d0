"""Faults to plant in a real torch, as a release might bring them. Only the first harms `zoo.py`."""

import torch

cumsum, log1p_, expm1, inverse = torch.cumsum, torch.Tensor.log1p_, torch.Tensor.expm1, torch.inverse


class WrongSlope(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return -gradient


def faulty_cumsum(x, dim):
    """Its gradient is wrong for a tensor that is not contiguous."""
    return cumsum(x if x.is_contiguous() else WrongSlope.apply(x), dim)


def faulty_log1p_(x):
    """It is wrong in float32 only."""
    return log1p_(x.mul_(2) if x.dtype == torch.float32 else x)


def faulty_expm1(x):
    """It needs one value of the repro's."""
    return expm1(x).masked_fill(x == 1234.5, 0)


def rounded_inverse(x):
    """No fault: it rounds otherwise, which shows where the matrix is nearly singular."""
    return inverse(x * (1 + 2**-23 * torch.eye(len(x), dtype=x.dtype) * (x.dtype == torch.float32)))


torch.cumsum, torch.inverse = faulty_cumsum, rounded_inverse
torch.Tensor.log1p_, torch.Tensor.expm1 = faulty_log1p_, faulty_expm1
