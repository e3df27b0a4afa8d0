"""The part of the probe that makes the trial's seed reach every generator.

At seed 0 the script runs as written. At any other, each seed that is given to a generator is moved by the same amount,
so two generators that were seeded alike still are. A generator that is given no seed stays unseeded.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any, Callable

# Far apart, so that a script that averages over seeds 0 to 4 shares none of them between two trials.
_STRIDE = 1000003
_MOST_REMEMBERED = 100000
_NUMPY_CLASSES = ("RandomState", "SeedSequence", "PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
_SEED_ARGUMENTS = ("a", "seed", "entropy")
# Their generators are compiled, and have a fixed seed unless the repro hands them one.
_OUT_OF_REACH = ("catboost", "faiss", "jax", "lightgbm", "tensorflow", "xgboost")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


def moved(value: int, seed: int) -> int:
    """It stays within the integer type that held it."""
    bound = next((2**bits for bits in (31, 32, 63, 64) if value < 2**bits), 2 * value + seed * _STRIDE)
    return int((value + seed * _STRIDE) % bound)


def _is_importing(frame: "Any") -> bool:
    while frame is not None and "importlib" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None


class Seeds:
    def __init__(self, send: "Callable[..., None]", own_path: "Callable[[str], str]", is_root: bool) -> None:
        self._send, self._own_path = send, own_path
        self._root = os.getpid() if is_root else None
        self._seed = int(os.environ.get("BISECTOR_SEED", "0"))
        # A seed is moved once, though it may pass through several generators. These were moved in the source.
        self._moved = {int(word) for word in os.environ.get("BISECTOR_MOVED_SEEDS", "").split()}
        self._told: "set[tuple[str, ...]]" = set()
        self._global_states: "list[tuple[Callable[[], object], object]]" = []

    def _tell(self, *fields: str) -> None:
        if fields not in self._told:
            self._told.add(fields)
            self._send(*fields)

    def _move(self, value: "Any") -> "Any":
        if type(value) in (list, tuple) and value:
            return type(value)([self._move(value[0]), *value[1:]])
        if type(value) is str:
            return f"{value}/{self._seed}"
        is_integer = isinstance(value, int) or type(value).__name__.startswith(("int", "uint"))
        if not is_integer or value < 0 or int(value) in self._moved:
            return value
        result = moved(int(value), self._seed)
        if len(self._moved) < _MOST_REMEMBERED:
            self._moved.add(result)
        return result

    def _note(self, value: object, is_global: bool) -> None:
        caller = sys._getframe(2)
        # `Random(42)` reaches `seed` through its own `__init__`.
        if caller.f_code.co_filename == os.path.join(_STANDARD_LIBRARY, "random.py") and caller.f_back:
            caller = caller.f_back
        filename = caller.f_code.co_filename
        if value is not None and (is_global or self._own_path(filename)):
            self._tell("seeded", "repro")
        elif value is not None and "/site-packages/" in filename and not _is_importing(caller):
            self._tell("seeded", "library")
        elif value is None and "/site-packages/" in filename:
            self._tell("unseeded", filename.partition("/site-packages/")[2])

    def _moving(self, original: "Any", position: int, is_global: bool = False) -> "Any":
        """`original`, with the seed that is its argument at `position` moved."""
        import functools

        @functools.wraps(original)
        def seeding(*args: "Any", **kwargs: "Any") -> "Any":
            try:
                name = next((name for name in _SEED_ARGUMENTS if name in kwargs), "")
                value = args[position] if len(args) > position else kwargs.get(name)
                if len(args) > position:
                    args = (*args[:position], self._move(value), *args[position + 1 :])
                elif name:
                    kwargs[name] = self._move(value)
                self._note(value, is_global)
            except Exception:
                pass
            return original(*args, **kwargs)

        return seeding

    def _take_global(self, owner: "Any", name: str, *aliases: "Any") -> None:
        original = getattr(owner, name)
        # A child is left as it is: how workers are seeded may be the bug.
        if self._root == os.getpid():
            original(self._seed)
        for module in (owner, *aliases) if self._seed else ():
            setattr(module, name, self._moving(original, 0, is_global=True))

    def _stand_in(self, original: "Any") -> "Any":
        """A subclass of a compiled class that moves its seed, and that counts the original's instances as its own."""

        class Meta(type(original)):  # type: ignore[misc]
            def __instancecheck__(cls, instance: object) -> bool:
                return cls.__subclasscheck__(type(instance))

            def __subclasscheck__(cls, other: type) -> bool:
                return issubclass(other, original) if cls is stand_in else cls in other.__mro__

        names = [name for name in ("__init__", "seed") if hasattr(original, name)]
        members = {name: self._moving(getattr(original, name), 1) for name in names}
        stand_in = Meta(original.__name__, (original,), dict(members, __module__="numpy.random"))
        return stand_in

    def on_random(self, random: "Any") -> None:
        self._take_global(random, "seed")
        self._global_states.append((random.getstate, random.getstate()))
        if self._seed:
            random.Random.seed = self._moving(random.Random.seed, 1)

    def on_numpy(self, random: "Any") -> None:
        def state() -> object:
            _, key, position = random.get_state()[:3]
            return key.tobytes(), position

        self._take_global(random, "seed")
        self._global_states.append((state, state()))
        if self._seed and hasattr(random, "default_rng"):
            random.default_rng = self._moving(random.default_rng, 0)
        for name in _NUMPY_CLASSES if self._seed else ():
            if hasattr(random, name):
                setattr(random, name, self._stand_in(getattr(random, name)))

    def on_torch(self, torch: "Any") -> None:
        self._take_global(torch, "manual_seed", torch.random)
        if self._seed:
            import ctypes
            import gc

            # TorchScript and torch.compile know the class by its identity, so its method is replaced in place.
            methods = gc.get_referents(torch.Generator.__dict__)[0]
            methods["manual_seed"] = self._moving(torch.Generator.manual_seed, 1)
            ctypes.pythonapi.PyType_Modified(ctypes.py_object(torch.Generator))

    def finish(self) -> None:
        if any(state() != first for state, first in self._global_states):
            self._send("drew")
        for name in _OUT_OF_REACH:
            if name in sys.modules:
                self._send("unreached", name)
