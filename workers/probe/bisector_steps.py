"""The part of the probe that counts a training's steps, and ends the run where a prefix ends.

A step is a round in which each optimizer steps at most once, or a batch of Keras's `fit`. Without either, the runner
counts the steps of a curve, and is asked before each line or value whether the run may go on.

A run is not ended by an exception or by a trainer's own flag. What a framework does then, such as one more validation,
changes between its releases, and would look like a difference. It flushes its logs, and waits to be killed.
"""

import _thread
import os
import sys
import time

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, Iterable, Iterator, Optional

GO_ON, STOP = b"g", b"s"
_KERAS_MODULES = (
    "keras.callbacks",
    "keras.src.callbacks",
    "tf_keras.src.callbacks",
    "tensorflow.python.keras.callbacks",
)


def _instances(*class_names: str) -> "Iterator[Any]":
    import gc

    objects = gc.get_objects()
    # By id, since a class need not be hashable.
    kinds = {id(kind): kind for kind in map(type, objects)}
    wanted = {key for key, kind in kinds.items() if any(base.__name__ in class_names for base in kind.__mro__)}
    return (one for one in objects if id(type(one)) in wanted)


def _flush_logs() -> None:
    actions = [
        # A bar is drawn by the clock, so it may show an earlier step.
        (("tqdm",), lambda bar: bar.refresh(nolock=True)),
        (("CSVLogger",), lambda logger: logger.save()),
        (("SummaryWriter", "ResourceSummaryWriter"), lambda writer: writer.flush()),
        # Flushing a pipe could wait for ever.
        (("TextIOWrapper", "BufferedWriter", "BufferedRandom"), lambda file: file.seekable() and file.flush()),
    ]  # type: list[tuple[tuple[str, ...], Callable[[Any], object]]]
    for class_names, flush in actions:
        for one in _instances(*class_names):
            try:  # noqa: SIM105
                flush(one)
            except Exception:
                pass


class Steps:
    def __init__(
        self,
        folder: str,
        send: "Callable[..., None]",
        is_first_rank: "Callable[[], bool]",
        finish: "Callable[[], None]",
    ) -> None:
        """`finish` reports what the probe would have reported at exit."""
        self._folder, self._send, self._is_first_rank, self._finish = folder, send, is_first_rank, finish
        self._last = int(os.environ.get("BISECTOR_PROBE_STEPS") or 0)
        self._seconds = float(os.environ.get("BISECTOR_PROBE_SECONDS") or 0)
        self._asks = bool(self._last or self._seconds)
        self.count = 0
        self._began = 0.0
        self._pid = 0
        # How many calls of step() are under way: one optimizer may wrap another.
        self._depth = 0
        # The optimizers that have stepped in this round, and how many did in the one before.
        self._round: "set[int]" = set()
        self._previous_round = 1
        self._known: "set[int]" = set()
        self._watched: "set[type]" = set()
        self._unfinished: "Dict[tuple[bool, int], str]" = {}
        self._asking: "set[int]" = set()
        self._is_stopping = False

    def hooks(self, report: "Callable[..., None]") -> "Dict[str, Callable[[Any], None]]":
        """By the module that they wait for. `report` takes what Keras logs."""
        hooks = {name: lambda module: self._on_keras(module.CallbackList, report) for name in _KERAS_MODULES}
        return dict(hooks, **{"torch.optim.optimizer": self._on_optimizers, "tqdm.std": self._on_tqdm})

    # Optimizers

    def _on_optimizers(self, module: "Any") -> None:
        self._send("step", "framework")
        for name in ("__init__", "__setstate__"):
            self._after(module.Optimizer, name, self._on_optimizer)

    def _after(self, owner: "Any", name: str, action: "Callable[[Any], None]") -> None:
        import functools

        original = getattr(owner, name)

        @functools.wraps(original)
        def followed(instance: "Any", *args: "Any", **kwargs: "Any") -> None:
            original(instance, *args, **kwargs)
            try:  # noqa: SIM105
                action(instance)
            except Exception:
                pass

        setattr(owner, name, followed)

    def _on_optimizer(self, optimizer: "Any") -> None:
        self._has_optimizer()
        self.count_calls(type(optimizer), lambda optimizer, *_, **__: optimizer)

    def _has_optimizer(self) -> None:
        self._asks = False
        self._send("step", "optimizer")

    def count_calls(self, owner: "Any", optimizer_in: "Callable[..., Any]") -> None:
        """Of `owner.step`. `optimizer_in` finds the optimizer among its arguments."""
        import functools

        if owner in self._watched:
            return
        self._watched.add(owner)
        original = owner.step

        @functools.wraps(original)
        def step(*args: "Any", **kwargs: "Any") -> "Any":
            try:
                # By its parameters, since a script may make a new optimizer for each step.
                key = id(optimizer_in(*args, **kwargs).param_groups[0]["params"][0])
            except Exception:
                key = 0
            self._enter(key)
            try:
                return original(*args, **kwargs)
            finally:
                self._leave()

        owner.step = step

    def _on_keras(self, callbacks: "Any", report: "Callable[..., None]") -> None:
        if callbacks in self._watched:
            return
        self._watched.add(callbacks)
        self._send("step", "framework")
        begin, end, end_epoch = callbacks.on_train_batch_begin, callbacks.on_train_batch_end, callbacks.on_epoch_end

        def on_train_batch_begin(*args: "Any", **kwargs: "Any") -> "Any":
            # A batch that raised has had no end.
            self._depth = 0
            self._enter(0)
            return begin(*args, **kwargs)

        def on_train_batch_end(instance: "Any", batch: int, logs: "Any" = None) -> "Any":
            self._leave()
            report(logs or {}, self.count)
            return end(instance, batch, logs)

        def on_epoch_end(instance: "Any", epoch: int, logs: "Any" = None) -> "Any":
            report({name: logs[name] for name in logs or () if str(name).startswith("val_")}, self.count)
            return end_epoch(instance, epoch, logs)

        callbacks.on_train_batch_begin, callbacks.on_train_batch_end = on_train_batch_begin, on_train_batch_end
        callbacks.on_epoch_end = on_epoch_end
        self._after(callbacks, "on_train_begin", lambda _: self._has_optimizer())

    def _enter(self, key: int) -> None:
        self._depth += 1
        if self._depth > 1:
            return
        # One that is first seen after the first round has taken over, as for the next fold.
        if key in self._round or not self.count or (self.count > 1 and key not in self._known):
            if self._is_at_the_end():
                self._stop()
            self._previous_round, self._round = len(self._round) or 1, set()
            self.count += 1
            if self._pid != os.getpid():
                self._pid, self._began = os.getpid(), time.monotonic()
                self._send("step", "joined", self._pid)
            if self._is_first_rank():
                self._send("step", "taken", self.count)
        self._round.add(key)
        self._known.add(key)

    def _leave(self) -> None:
        self._depth = max(0, self._depth - 1)
        if self._depth:
            return
        if self._seconds and not self._last:
            self._last = self._last_by_the_clock()
        if self._is_at_the_end():
            # Lightning 1.0 calls training_step before the optimizer, and later releases from within it.
            for model in set(map(type, _instances("LightningModule"))):
                self._stop_at(model, "training_step")

    def _last_by_the_clock(self) -> int:
        """0 until the time is up. The first rank decides, a step ahead, so that every rank hears of it in time."""
        path = os.path.join(self._folder, "last-step")
        try:
            if not os.path.islink(path) and self._is_first_rank() and time.monotonic() - self._began >= self._seconds:
                os.symlink(str(self.count + 1), path)
            return int(os.readlink(path))
        except (OSError, ValueError):
            return 0

    def _is_at_the_end(self) -> bool:
        return 0 < self._last <= self.count

    def _stop_at(self, owner: type, method: str) -> None:
        """On the class, so that its instances can still be pickled."""
        import functools

        if hasattr(owner, method):
            setattr(owner, method, functools.wraps(getattr(owner, method))(lambda *_, **__: self._stop()))

    def before_backward(self) -> None:
        """After the last round, a backward pass belongs to a step too many."""
        if self._is_at_the_end() and not self._depth and len(self._round) >= self._previous_round:
            self._stop()

    # Curves

    def line_watcher(self, stderr: bool) -> "Optional[Callable[[str], None]]":
        """None if the whole training runs, which spares every write a call."""
        return (lambda text: self._before_write(stderr, text)) if self._asks else None

    def _before_write(self, stderr: bool, text: str) -> None:
        if self._asks:
            writer = stderr, _thread.get_ident()
            *lines, rest = (self._unfinished.pop(writer, "") + text).replace("\r", "\n").split("\n")
            if rest:
                self._unfinished[writer] = rest[-2000:]
            for line in filter(None, lines):
                self._ask("line", int(stderr), line)

    def before_values(self, names: "Iterable[str]", step: object = "") -> None:
        if self._asks:
            self._ask("values", step, *names)

    def _on_tqdm(self, module: "Any") -> None:
        """What a bar shows depends on the clock, and what it is told does not."""
        set_postfix, set_description = module.tqdm.set_postfix, module.tqdm.set_description

        def postfix(bar: "Any", ordered_dict: "Any" = None, refresh: bool = True, **values: "Any") -> "Any":
            self.before_values(dict(ordered_dict or (), **values))
            return set_postfix(bar, ordered_dict, refresh, **values)

        def description(bar: "Any", desc: "Any" = None, refresh: bool = True) -> "Any":
            if self._asks:
                self._ask("line", 0, desc)
            return set_description(bar, desc, refresh)

        if self._asks:
            module.tqdm.set_postfix, module.tqdm.set_description = postfix, description

    def _ask(self, kind: str, *details: object) -> None:
        import fcntl

        if self._is_stopping or not self._is_first_rank():
            return
        thread = _thread.get_ident()
        if thread in self._asking:
            # A signal's handler prints while its thread waits.
            return
        self._asking.add(thread)
        threading = sys.modules.get("threading")  # type: Any
        is_main = threading is None or threading.main_thread().ident == thread
        try:
            with open(os.path.join(self._folder, "answers"), "rb", buffering=0) as answers:
                # One question at a time, so that each process gets its own answer.
                fcntl.flock(answers, fcntl.LOCK_EX)
                answer = answers.read(1) if self._send("step", kind, os.getpid(), int(is_main), *details) else GO_ON
                # A child that was forked meanwhile would keep the lock.
                fcntl.flock(answers, fcntl.LOCK_UN)
        except OSError:
            return
        finally:
            self._asking.discard(thread)
        if answer == STOP:
            self._stop()

    # The end

    def _stop(self) -> None:
        self._is_stopping = True
        self._send("step", "stopping", os.getpid(), int(self._is_first_rank()))
        _flush_logs()
        self._finish()
        self._send("step", "left", os.getpid())
        # An exit would break the other ranks' connections, and they would fail before they get this far.
        while True:
            time.sleep(60)

    def on_exit(self) -> None:
        if self._last or self._seconds:
            self._send("step", "left", os.getpid())
