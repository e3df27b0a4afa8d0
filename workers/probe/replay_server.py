"""Runs programs of one torch call each, until its requests end. It needs only torch, from 1.4 on.

A byte on the pipe `requests` says that the files `program` and `values` hold the next one. Its outcome goes to standard
output: the length of a JSON text, that text, and the elements of each tensor that it lists, as float64.
"""

import ctypes
import importlib
import json
import os
import sys
import warnings

MYPY = False
if MYPY:
    from typing import Any, BinaryIO, Iterator

torch = importlib.import_module("torch")  # type: Any
# A larger result is added up into so many sums, in which a single wrong element still shows.
_MOST_ELEMENTS = 1 << 17
_MOST_RESULTS = 64


def _dtype(tensor: "Any") -> str:
    return str(tensor.dtype)[len("torch.") :]


def _loaded(content: bytes, dtype: str, shape: "list[int]") -> "Any":
    """Too few elements are repeated."""
    kind = torch.float32 if dtype == "bfloat16" else getattr(torch, dtype)
    flat = torch.empty(len(content) // torch.empty(0, dtype=kind).element_size(), dtype=kind)
    if content:
        ctypes.memmove(flat.data_ptr(), content, len(content))
    count = torch.Size(shape).numel()
    if len(flat) < count:
        flat = flat.repeat(-(-count // len(flat)))[:count].clone()
    return flat.reshape(shape).to(getattr(torch, dtype))


def _nudged(tensor: "Any", seed: int, share: float) -> "Any":
    """Each element is moved by up to this share of itself, as rounding might have."""
    noise = torch.rand(tensor.shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64) - 0.5
    factor = 1 + 2 * share * noise
    return (
        (tensor.double() * factor).to(tensor.dtype) if tensor.is_floating_point() else tensor * factor.to(tensor.dtype)
    )


def _elements(tensor: "Any") -> bytes:
    tensor = (tensor.to_dense() if tensor.is_sparse else tensor).detach().cpu()
    flat = (torch.view_as_real(tensor.clone()) if "complex" in _dtype(tensor) else tensor).reshape(-1)
    plain = torch.zeros(min(len(flat), _MOST_ELEMENTS), dtype=torch.float64)
    for start in range(0, len(flat), _MOST_ELEMENTS):
        part = flat[start : start + _MOST_ELEMENTS]
        plain[: len(part)] += part.double()
    return ctypes.string_at(plain.data_ptr(), 8 * len(plain)) if len(plain) else b""


def _tensors(name: str, value: "Any") -> "Iterator[tuple[str, Any]]":
    """Each with an expression that gives it."""
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, (tuple, list)):
        for number, item in enumerate(value):
            yield from _tensors(f"{name}[{number}]", item)


def _run(program: "dict[str, Any]", values: "list[bytes]", outcome: "dict[str, Any]", contents: "list[bytes]") -> None:
    def keep(name: str, value: "Any") -> None:
        for expression, tensor in list(_tensors(name, value))[:_MOST_RESULTS]:
            contents.append(_elements(tensor))
            facts = {"dtype": _dtype(tensor), "shape": list(tensor.shape), "bytes": len(contents[-1])}
            outcome["results"].append(dict(facts, phase=outcome["phase"], expression=expression))

    names = {"torch": torch, "nudged": _nudged, "loaded": lambda number, *facts: _loaded(values[number], *facts)}
    torch.manual_seed(0)
    exec(program["setup"], names)
    for name in program["generated"]:
        keep(name, names[name])
    state = torch.get_rng_state(), _card_state()
    outcome["phase"] = "forward"
    exec(program["forward"], names)
    outcome["drew"] = not torch.equal(state[0], torch.get_rng_state()) or state[1] != _card_state()
    keep("out", names["out"])
    for name in program["inputs"]:
        keep(name, names[name])
    outcome["phase"] = "backward"
    exec(program["backward"], names)
    for name in program["inputs"] if program["backward"] else ():
        if names[name].requires_grad:
            keep(name + ".grad", torch.zeros_like(names[name]) if names[name].grad is None else names[name].grad)


def _card_state() -> object:
    return torch.cuda.get_rng_state().tolist() if torch.cuda.is_initialized() else None


def _answer(folder: str, answers: "BinaryIO") -> None:
    with open(os.path.join(folder, "program")) as text, open(os.path.join(folder, "values"), "rb") as file:
        program = json.load(text)
        values = [file.read(size) for size in program["sizes"]]
    outcome, contents = {"phase": "setup", "results": [], "error": ""}, []  # type: dict[str, Any], list[bytes]
    try:
        _run(program, values, outcome, contents)
    except Exception as error:
        outcome["error"] = f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0].strip()[:1000]}"
    head = json.dumps(outcome).encode()
    answers.write(b"".join([len(head).to_bytes(4, "little"), head, *contents]))
    answers.flush()


def main(folder: str) -> None:
    warnings.simplefilter("ignore")
    # Whatever torch prints must not get between the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    threads = torch.get_num_threads()
    with open(os.path.join(folder, "requests"), "rb", buffering=0) as requests:
        while requests.read(1):
            torch.set_default_dtype(torch.float32)
            if torch.get_num_threads() != threads:
                torch.set_num_threads(threads)
            _answer(folder, answers)


if __name__ == "__main__":
    main(sys.argv[1])
