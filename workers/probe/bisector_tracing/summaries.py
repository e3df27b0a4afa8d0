"""A tensor as a few numbers, from which the distance to another run's tensor can be estimated.

They are the norm of a sample of its elements and that sample's projections on fixed directions. Two projections differ
by about as much as the two samples do.
"""

import math

MYPY = False
if MYPY:
    from typing import Any, Iterator

_MOST_ELEMENTS = 16384
_DIRECTIONS = 3
_DEEPEST = 3


def tensors_in(torch: "Any", value: "Any", depth: int = 0) -> "Iterator[Any]":
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)) and depth < _DEEPEST:
        for item in value.values() if isinstance(value, dict) else value[:256]:
            yield from tensors_in(torch, item, depth + 1)
    elif type(value).__name__ == "BatchEncoding":
        yield from tensors_in(torch, value.data, depth)


class Summaries:
    def __init__(self, torch: "Any") -> None:
        self._torch = torch
        self._directions: "Any" = None

    def _flat(self, tensor: "Any") -> "Any":
        tensor = tensor.detach()
        if tensor.is_sparse:
            tensor = tensor.to_dense()
        if "complex" in str(tensor.dtype):
            tensor = self._torch.view_as_real(tensor.clone())
        return tensor.reshape(-1)

    def sample(self, tensor: "Any") -> "Any":
        """A copy in float64. The stride is odd, so that it does not keep to one column."""
        flat = self._flat(tensor)
        return flat[:: -(-len(flat) // _MOST_ELEMENTS) | 1].to("cpu", self._torch.float64, copy=True)

    def of_sample(self, sample: "Any") -> "list[float]":
        torch = self._torch
        if self._directions is None:
            # They look random, and take nothing from the repro's generator.
            numbers = torch.arange(_DIRECTIONS * _MOST_ELEMENTS, dtype=torch.float64, device="cpu")
            self._directions = (numbers * numbers % 10007).sin().reshape(_DIRECTIONS, -1) * math.sqrt(2)
        sample = torch.where(torch.isfinite(sample), sample, torch.zeros_like(sample))
        return [sample.norm().item(), *(self._directions[:, : len(sample)] * sample).sum(1).tolist()]

    def of(self, tensor: "Any") -> "dict[str, object]":
        """`shown` is what a report quotes: the value itself, or the norm of several."""
        flat = self._flat(tensor)
        sample = self.sample(flat)
        sketch = self.of_sample(sample)
        if len(flat) == 1:
            shown = sample.item()
        else:
            shown = (sample if len(sample) == len(flat) else flat.float()).norm().item()
        return {"sketch": sketch, "shown": shown, "size": tensor.numel(), "precision": self.precision(tensor)}

    def precision(self, tensor: "Any") -> str:
        # A card may multiply float32 with ten bits.
        return "tf32" if tensor.is_cuda and tensor.dtype == self._torch.float32 else str(tensor.dtype)[len("torch.") :]
