"""The probe: seeds a trial and reports on it. It must never change a result or raise into the repro.

It imports little, since every import is paid by every trial. Events are lines of tab-separated fields, each sent in
one write that a pipe keeps whole.
"""

import atexit
import os
import posix
import sys

MYPY = False
if MYPY:
    from types import FrameType, TracebackType
    from typing import Any, Callable, Dict, Optional

_FOLDER = os.environ.get("BISECTOR_PROBE", "")
_WORK = os.path.join(_FOLDER, "work", "")
_CRASH_GRACE_SECONDS = 3
_EXIT_GRACE_SECONDS = 15
_pid = os.getpid()
_is_root = "BISECTOR_PROBE_ROOT" not in os.environ
_waiting: "list[tuple[str, str, Any, object]]" = []
_pipe: "list[Any]" = [-1, None]
_own_paths: "Dict[str, str]" = {}
_muted: "list[bool]" = []
_scalers: "list[Any]" = []


def _send(*fields: object) -> bool:
    return _write("\t".join(str(field).replace("\t", " ").replace("\n", " ") for field in fields))


def _write(line: str) -> bool:
    """False if it was not sent."""
    if _muted:
        return False
    try:
        # The repro may close or reuse any descriptor, so the one that is kept is checked each time.
        try:
            ours = os.fstat(_pipe[0])[1:3] == _pipe[1]
        except OSError:
            ours = False
        if not ours:
            descriptor = os.open(os.path.join(_FOLDER, "events"), os.O_WRONLY)
            _pipe[:] = descriptor, os.fstat(descriptor)[1:3]
        os.write(_pipe[0], line.encode("utf-8", "replace")[:4000] + b"\n")
    except OSError:
        return False
    return True


def _quietly(action: "Callable[..., object]", *args: object) -> None:
    try:  # noqa: SIM105
        action(*args)
    except Exception:
        pass


def _before(owner: "Any", name: str, watch: "Callable[..., object]") -> None:
    """Have `watch` see the arguments of each call."""
    import functools

    original = getattr(owner, name)

    @functools.wraps(original)
    def watched(*args: "Any", **kwargs: "Any") -> "Any":
        try:  # noqa: SIM105
            watch(*args, **kwargs)
        except Exception:
            pass
        return original(*args, **kwargs)

    setattr(owner, name, watched)


# Metrics


def _is_first_rank() -> bool:
    # The dict behind os.environ, whose misses raise no exception: this runs on every step.
    if (posix.environ.get(b"RANK") or posix.environ.get(b"LOCAL_RANK") or b"0") != b"0":
        return False
    c10d = sys.modules.get("torch.distributed.distributed_c10d")  # type: Any
    return not (c10d is not None and c10d.is_initialized() and c10d.get_rank())


def _report(source: str, name: str, value: "Any", step: object = "") -> None:
    value = getattr(value, "_forward_cache", value)
    if isinstance(value, dict):
        for key in value:
            _quietly(_report, source, key, value[key], step)
    elif not isinstance(value, (str, bool)):
        _record(source, " ".join(str(name).split()), value, step)


def _report_tracked(source: str, values: "Dict[str, Any]", step: object, own: bool) -> None:
    _steps.before_values(values, step)
    _report(source if own else source + " by a library", "", values, step)


def _record(source: str, name: str, value: "Any", step: object = "") -> None:
    if not _is_first_rank():
        return
    if getattr(value, "is_cuda", False):
        # Reading a value waits for the card, so read many at once.
        if value.numel() == 1:
            _waiting.append((source, name, value.detach().clone(), step))
        if len(_waiting) >= 100 or not _is_root:
            _flush()
    else:
        _write(f"metric\t{source}\t{name}\t{float(value.item() if hasattr(value, 'item') else value)}\t{step}")


def _flush() -> None:
    while _waiting:
        source, name, value, step = _waiting.pop(0)
        _send("metric", source, name, float(value.item()), step)


def _on_backward(tensor: "Any", *_: object, **__: object) -> None:
    _steps.before_backward()
    frame = sys._getframe(2)  # type: Optional[FrameType]
    name = ""
    while frame is not None:
        path = _own_path(frame.f_code.co_filename)
        if path and name:
            name += f"<{frame.f_lineno}"
            break
        if path:
            name = f"loss@{path}:{frame.f_lineno}"
        frame = frame.f_back
    scale = _scalers.pop()._scale if _scalers else None
    if tensor.numel() == 1:
        name = name or "loss@backward"
        _steps.before_values([name])
        _record("backward", name, tensor if scale is None else tensor.detach() / scale.to(tensor.device))


def _on_grad_scaler(module: "Any") -> None:
    """What is scaled is about to go to backward(), where the true loss is wanted."""

    def on_scale(scaler: "Any", *_: object, **__: object) -> None:
        if scaler._enabled:
            _scalers[:] = [*_scalers[-7:], scaler]

    if "scale" in vars(module.GradScaler):
        _before(module.GradScaler, "scale", on_scale)
        # A step that it skips for its gradients counts too, or a run that has diverged would never be stopped.
        _steps.count_calls(module.GradScaler, lambda scaler, optimizer, *_, **__: optimizer)


def _own_path(filename: str) -> str:
    """The path inside the repro, or nothing for other code. Before Python 3.9 a script's name stays relative."""
    if filename not in _own_paths:
        path = filename[len(_WORK) :] if filename.startswith(_WORK) else filename
        own = path != filename or (path.endswith(".py") and os.path.isfile(_WORK + path))
        _own_paths[filename] = os.path.normpath(path) if own else ""
    return _own_paths[filename]


def _on_torch(torch: "Any") -> None:
    _quietly(_seeds.on_torch, torch)
    _before(torch.Tensor, "backward", _on_backward)
    if os.environ.get("CUDA_VISIBLE_DEVICES"):
        # Registered after torch's own handlers, so that it runs while the card can still be read.
        atexit.register(_quietly, _flush)
        torch.cuda._lazy_call(lambda: _send("gpu"))


def _on_lightning(lightning: "Any") -> None:
    def on_log(self: object, name: str, value: object, *_: object, **__: object) -> None:
        _report("logged", name, value, getattr(self, "global_step", ""))

    def on_output(self: object, output: "Any", *_: object, **__: object) -> None:
        _report(
            "logged",
            "",
            dict(output.get("progress_bar", {}), **output.get("log", {})),
            getattr(self, "global_step", ""),
        )

    if hasattr(lightning.LightningModule, "log"):
        _before(lightning.LightningModule, "log", on_log)
    elif hasattr(lightning, "TrainResult"):
        _before(lightning.TrainResult.__mro__[1], "log", on_log)
    # Before self.log, steps returned their metrics.
    for name in ("process_output", "process_dict_result"):
        if hasattr(lightning.Trainer, name):
            _before(lightning.Trainer, name, on_output)


# Figures


def _on_pyplot(pyplot: "Any") -> None:
    def show(*_: object, **options: object) -> None:
        if options.get("block") is not False:
            _quietly(_figures.save_open_figures)
            # As when the windows are closed, or a notebook's cell ends.
            pyplot.close("all")

    pyplot.show = show
    atexit.register(_quietly, _figures.save_open_figures)


# Failures


def _described(error: BaseException, traceback: "Optional[TracebackType]") -> "tuple[object, ...]":
    """(type, path, line, message, the values that a bare assert compared, which assert it was)."""
    path, line, last, calls = "", 0, traceback, []
    while traceback is not None:
        own = _own_path(traceback.tb_frame.f_code.co_filename)
        if own:
            path, line = own, traceback.tb_lineno
            calls.append(f"{path}:{line}")
        last, traceback = traceback, traceback.tb_next
    lines = [text.strip() for text in str(error).splitlines() if text.strip()] or [""]
    # A worker's error arrives wrapped in a first line that is the same for every error.
    wrapped = [text for text in lines[1:] if text.partition(":")[0].endswith(("Error", "Exception"))]
    message = wrapped[-1] if wrapped and "Traceback (most recent call last)" in str(error) else lines[0]
    values = ""
    if type(error) is AssertionError and not error.args and last and _own_path(last.tb_frame.f_code.co_filename):
        values = _compared_values(last)
    origin = _which_assert(calls, last, message) if isinstance(error, AssertionError) and last else ""
    return type(error).__name__, path, line, message[:1000], values, origin


def _which_assert(calls: "list[str]", last: "TracebackType", message: str) -> str:
    """The repro's lines that led to it and, if it is a library's and has no message, its text."""
    import linecache

    filename = last.tb_frame.f_code.co_filename
    statement = "" if message or _own_path(filename) else linecache.getline(filename, last.tb_lineno)
    return " ".join([*dict.fromkeys(calls), *statement.split()])[-500:]


def _compared_values(traceback: "TracebackType") -> str:
    # The repro's code runs again, and nothing that it does then is part of the trial.
    _muted.append(True)
    try:
        path = _WORK + _own_path(traceback.tb_frame.f_code.co_filename)
        return str(__import__("bisector_asserts").compared_values(path, traceback))
    except BaseException:
        return ""
    finally:
        _muted.pop()


def _report_exception(*described: object) -> None:
    _send("exception", int(_is_root and os.getpid() == _pid), *described)


def _end_within(seconds: int) -> None:
    """torch 1.7 often hangs at exit. What the repro did before that is its result, not a time-out."""
    import signal

    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(min(seconds, signal.alarm(0) or seconds))


def _on_uncaught(kind: "Any", error: BaseException, traceback: "Optional[TracebackType]") -> None:
    _quietly(lambda: _report_exception(*_described(error, traceback)))
    sys.__excepthook__(kind, error, traceback)
    if _is_root:
        _end_within(_CRASH_GRACE_SECONDS)


# Tests. There no exception is ever uncaught, and each test has a result of its own.


def _test_failed(name: str, error: BaseException, traceback: "Optional[TracebackType]") -> None:
    described = _described(error, traceback)
    _report_exception(*described)
    _send("test", name, *described)


def pytest_exception_interact(node: "Any", call: "Any") -> None:
    _quietly(_test_failed, node.nodeid, call.excinfo.value, call.excinfo.tb)


def pytest_runtest_logreport(report: "Any") -> None:
    if report.skipped:
        _send("test", report.nodeid, "skipped")
    elif report.passed and report.when != "teardown":
        _send("test", report.nodeid, "passed" if report.when == "call" else "unfinished")


def _on_unittest(module: "Any") -> None:
    def reporter(outcome: str) -> "Callable[..., object]":
        return lambda result, test, *_: _send("test", test.id(), outcome)

    def on_failure(result: object, test: "Any", *arguments: "Any") -> None:
        if arguments[-1]:
            _test_failed(test.id(), *arguments[-1][1:])

    for name, outcome in (("startTest", "unfinished"), ("addSuccess", "passed"), ("addSkip", "skipped")):
        _before(module.TestResult, name, reporter(outcome))
    for name in ("addFailure", "addError", "addSubTest"):
        _before(module.TestResult, name, on_failure)


def _report_uncompiled() -> None:
    """Libraries import much only when it is used: torch's first optimizer loads 600 files."""
    for module in list(sys.modules.values()):
        # Not by getattr, which makes a lazy module import more.
        facts = object.__getattribute__(module, "__dict__") if isinstance(module, type(sys)) else {}
        source, compiled = str(facts.get("__file__")), str(facts.get("__cached__"))
        if source.startswith(sys.prefix + "/") and source.endswith(".py") and not os.path.exists(compiled):
            _send("uncompiled", source[len(sys.prefix) + 1 :])


def _finish() -> None:
    for finish in (_flush, _printing.finish, _seeds.finish, _figures.finish, _report_uncompiled):
        _quietly(finish)
    if _is_root and os.getpid() == _pid:
        _send("finished")
    with open("/proc/self/status") as status:
        _send("memory", next(line.split()[1] for line in status if line.startswith("VmHWM")))


def _on_stop() -> None:
    if "matplotlib.pyplot" in sys.modules:
        _quietly(_figures.save_open_figures)
    _quietly(_finish)


def _on_exit() -> None:
    _quietly(_finish)
    _quietly(_printing.write_held)
    _steps.on_exit()
    if _is_root and os.getpid() == _pid:
        _end_within(_EXIT_GRACE_SECONDS)


def _callers(frame: "FrameType") -> "list[str]":
    """PATH:LINE of each call in the environment's packages that led to this frame."""
    callers = []
    while frame.f_back is not None:
        frame = frame.f_back
        path = frame.f_code.co_filename.partition("/site-packages/")[2]
        if path:
            callers.append(f"{path}:{frame.f_lineno}")
    return callers[:40]


def _trace() -> None:
    """Report each function when it is first called, and the lines through which it was reached."""
    import threading

    seen: "set[tuple[str, int, str, bool]]" = set()
    imports: "list[object]" = []

    def on_import(frame: "FrameType", event: str, argument: object) -> "Any":
        if event == "return" and imports:
            imports.pop()
        return on_import

    def on_call(frame: "FrameType", event: str, argument: object) -> "Any":
        code = frame.f_code
        if code.co_name == "_find_and_load":
            imports.append(code)
            return on_import
        key = (code.co_filename, code.co_firstlineno, code.co_name, bool(imports))
        if key not in seen:
            seen.add(key)
            _, inside, path = key[0].partition("/site-packages/")
            if inside:
                _send("called", path, 0 if key[2] == "<module>" else -key[1] if imports else key[1])
            if not imports:
                _send("through", *_callers(frame))
        return None

    threading.settrace(on_call)
    sys.settrace(on_call)


class _AfterImport:
    """Calls a hook once a module has been imported by the repro; the probe never imports one itself."""

    def __init__(self, hooks: "Dict[str, Callable[[Any], None]]") -> None:
        self.hooks = hooks

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in self.hooks:
            return None
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)  # type: Any
        if spec is not None and hasattr(spec.loader, "exec_module") and not isinstance(spec.loader, type):
            execute = spec.loader.exec_module

            def exec_module(module: "Any") -> None:
                execute(module)
                _quietly(self.hooks.pop(name, bool), module)

            spec.loader.exec_module = exec_module
        return spec


_printing = __import__("bisector_printing").Printing(_write, _own_path, _is_root)
_seeds = __import__("bisector_seeds").Seeds(_send, _own_path, _is_root)
_figures = __import__("bisector_figures").Figures(_send, os.path.join(_FOLDER, "figures"))
_steps = __import__("bisector_steps").Steps(_FOLDER, _send, _is_first_rank, _on_stop)
_trackers = __import__("bisector_trackers").Trackers(_FOLDER, _report_tracked, _before, _own_path)


def start() -> None:
    os.environ["BISECTOR_PROBE_ROOT"] = "taken"
    if _is_root:
        _send("started")
    hooks = {
        "random": _seeds.on_random,
        "numpy.random": _seeds.on_numpy,
        "torch": _on_torch,
        "pytorch_lightning": _on_lightning,
        "lightning.pytorch": _on_lightning,
        "torch.amp.grad_scaler": _on_grad_scaler,
        "torch.cuda.amp.grad_scaler": _on_grad_scaler,
        "unittest.result": _on_unittest,
        "matplotlib.pyplot": _on_pyplot,
        "matplotlib.figure": lambda module: _before(module.Figure, "savefig", _figures.on_figure),
        "PIL.Image": lambda module: _before(module.Image, "save", _figures.on_saved_image),
    }  # type: Dict[str, Callable[[Any], None]]
    hooks.update(_steps.hooks(lambda values, step: _quietly(_report_tracked, "keras", dict(values), step, False)))
    hooks.update(_trackers.hooks())
    for name in [name for name in hooks if name in sys.modules]:
        _quietly(hooks.pop(name), sys.modules[name])
    sys.meta_path.insert(0, _AfterImport(hooks))
    _quietly(_printing.watch, sys.stdout, lambda text: _steps.before_write(False, text))
    _quietly(_printing.watch, sys.stderr, lambda text: _steps.before_write(True, text))
    sys.excepthook = _on_uncaught
    atexit.register(_quietly, _on_exit)
    if os.environ.get("BISECTOR_PROBE_SHM") and hasattr(sys, "addaudithook"):
        sys.addaudithook(__import__("bisector_shm").watcher(_send))
    if os.environ.get("BISECTOR_PROBE_TRACE"):
        _trace()
