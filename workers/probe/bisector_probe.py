"""The probe: seeds a trial and reports on it. It must never change a result or raise into the repro.

This file sends the events, and sets up the other parts. It imports little, since every trial pays for each import.
Events are lines of tab-separated fields, each sent in one write that a pipe keeps whole.
"""

import atexit
import os
import posix
import sys

MYPY = False
if MYPY:
    from types import TracebackType
    from typing import Any, Callable, Dict, Optional

_FOLDER = os.environ.get("BISECTOR_PROBE", "")
_WORK = os.path.join(_FOLDER, "work", "")
_CRASH_GRACE_SECONDS = 3
_EXIT_GRACE_SECONDS = 15
_pid = os.getpid()
_is_root = "BISECTOR_PROBE_ROOT" not in os.environ
_pipe: "list[Any]" = [-1, None]
_own_paths: "Dict[str, str]" = {}
_muted: "list[bool]" = []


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


def _is_root_process() -> bool:
    return _is_root and os.getpid() == _pid


def _is_first_rank() -> bool:
    # The dict behind os.environ, whose misses raise no exception: this runs on every step.
    if (posix.environ.get(b"RANK") or posix.environ.get(b"LOCAL_RANK") or b"0") != b"0":
        return False
    c10d = sys.modules.get("torch.distributed.distributed_c10d")  # type: Any
    return not (c10d is not None and c10d.is_initialized() and c10d.get_rank())


def _own_path(filename: str) -> str:
    """The path inside the repro, or nothing for other code. Before Python 3.9 a script's name stays relative."""
    if filename not in _own_paths:
        path = filename[len(_WORK) :] if filename.startswith(_WORK) else filename
        own = path != filename or (path.endswith(".py") and os.path.isfile(_WORK + path))
        _own_paths[filename] = os.path.normpath(path) if own else ""
    return _own_paths[filename]


def _on_torch(torch: "Any") -> None:
    _quietly(_seeds.on_torch, torch)
    _metrics.on_torch(torch)
    if os.environ.get("CUDA_VISIBLE_DEVICES"):
        # Registered after torch's own handlers, so that it runs while the card can still be read.
        atexit.register(_quietly, _metrics.flush)
        torch.cuda._lazy_call(lambda: _send("gpu"))
    if os.environ.get("BISECTOR_PROBE_TRACING"):
        __import__("bisector_tracing").start(torch, _FOLDER, _send, _own_path, _is_first_rank)


def _on_pyplot(pyplot: "Any") -> None:
    def show(*_: object, **options: object) -> None:
        if options.get("block") is not False:
            _quietly(_figures.save_open_figures)
            # As when the windows are closed, or a notebook's cell ends.
            pyplot.close("all")

    pyplot.show = show
    atexit.register(_quietly, _figures.save_open_figures)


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


def _end_within(seconds: int) -> None:
    """torch 1.7 often hangs at exit. What the repro did before that is its result, not a time-out."""
    # The module `signal` is this one with enums, which take as long to import as Python takes to start.
    signal = __import__("_signal")
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(min(seconds, signal.alarm(0) or seconds))


def _on_uncaught(kind: "Any", error: BaseException, traceback: "Optional[TracebackType]") -> None:
    _quietly(_failures.report, error, traceback)
    sys.__excepthook__(kind, error, traceback)
    if _is_root:
        _end_within(_CRASH_GRACE_SECONDS)


def pytest_exception_interact(node: "Any", call: "Any") -> None:
    _quietly(_failures.test_failed, node.nodeid, call.excinfo.value, call.excinfo.tb)


def pytest_runtest_logreport(report: "Any") -> None:
    _failures.on_pytest_report(report)


def _report_uncompiled() -> None:
    """Libraries import much only when it is used: torch's first optimizer loads 600 files."""
    for module in list(sys.modules.values()):
        # Not by getattr, which makes a lazy module import more.
        facts = object.__getattribute__(module, "__dict__") if isinstance(module, type(sys)) else {}
        source, compiled = str(facts.get("__file__")), str(facts.get("__cached__"))
        if source.startswith(sys.prefix + "/") and source.endswith(".py") and not os.path.exists(compiled):
            _send("uncompiled", source[len(sys.prefix) + 1 :])


def _report_imported() -> None:
    """A module whose import failed is not kept."""
    wanted = os.environ.get("BISECTOR_PROBE_IMPORTS", "").split()
    if wanted and all(sys.modules.get(name) is not None for name in wanted):
        _send("imported")


def _finish() -> None:
    reports = _report_uncompiled, _report_imported
    for finish in (_metrics.flush, _printing.finish, _seeds.finish, _figures.finish, *reports):
        _quietly(finish)
    if _is_root_process():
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
    if _is_root_process():
        _end_within(_EXIT_GRACE_SECONDS)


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
_metrics = __import__("bisector_metrics").Metrics(_write, _before, _own_path, _is_first_rank, _steps, _is_root)
_trackers = __import__("bisector_trackers").Trackers(_FOLDER, _metrics.report_tracked, _before, _own_path)
_failures = __import__("bisector_failures").Failures(_send, _before, _own_path, _is_root_process, _compared_values)


def start() -> None:
    os.environ["BISECTOR_PROBE_ROOT"] = "taken"
    if _is_root:
        _send("started")
    hooks = {
        "random": _seeds.on_random,
        "numpy.random": _seeds.on_numpy,
        "torch": _on_torch,
        "pytorch_lightning": _metrics.on_lightning,
        "lightning.pytorch": _metrics.on_lightning,
        "torch.amp.grad_scaler": _metrics.on_grad_scaler,
        "torch.cuda.amp.grad_scaler": _metrics.on_grad_scaler,
        "unittest.result": _failures.on_unittest,
        "matplotlib.pyplot": _on_pyplot,
        "matplotlib.figure": lambda module: _before(module.Figure, "savefig", _figures.on_figure),
        "PIL.Image": lambda module: _before(module.Image, "save", _figures.on_saved_image),
    }  # type: Dict[str, Callable[[Any], None]]
    hooks.update(
        _steps.hooks(lambda values, step: _quietly(_metrics.report_tracked, "keras", dict(values), step, False))
    )
    hooks.update(_trackers.hooks())
    for name in [name for name in hooks if name in sys.modules]:
        _quietly(hooks.pop(name), sys.modules[name])
    sys.meta_path.insert(0, _AfterImport(hooks))
    _quietly(_printing.watch, sys.stdout, _steps.line_watcher(False))
    _quietly(_printing.watch, sys.stderr, _steps.line_watcher(True))
    sys.excepthook = _on_uncaught
    atexit.register(_quietly, _on_exit)
    if os.environ.get("BISECTOR_PROBE_SHM") and hasattr(sys, "addaudithook"):
        sys.addaudithook(__import__("bisector_shm").watcher(_send))
    if os.environ.get("BISECTOR_PROBE_TRACE"):
        __import__("bisector_reached").report_functions(_send)
