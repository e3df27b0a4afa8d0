"""One run of a repro in its environment."""

import contextlib
import math
import os
import signal
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from io import FileIO
from pathlib import Path

import psutil

from bisector import codec
from bisector.job import RUNNING, Result
from bisector.metrics.names import is_cost
from bisector.repro.bundle import Repro
from bisector.repro.files import merged
from bisector.repro.habits import Habits
from bisector.settings import SandboxLevel, Settings
from bisector.spec import Spec
from bisector.traces.records import Traces
from bisector.trial import Behaviour, Failure, Observation, Trial
from workers.execution import disk, sandbox, steps, traces
from workers.execution.capture import Capture
from workers.execution.devices import Card, with_cards
from workers.execution.layout import Layouts, write_files
from workers.execution.processes import Exit, Limits, enlarge_pipe, run_confined
from workers.execution.scratch import scratch
from workers.execution.shared_memory import HostSharedMemory
from workers.execution.task import Task
from workers.execution.venv import PROBE, Venv
from workers.execution.written_seeds import moved_seeds
from workers.probe import bisector_trackers

_SKIP_CODE = 125
# Such a prefix may be all that fits into the time-out, and a release that is a little slower is no hang.
_TIME_AFTER_A_TIME_OUT = 2
# The idle threads of numerical libraries spin for a moment.
_ONE_THREAD = 1.3
# Spinning threads make runs that share cores up to ten times slower, which must not look like a hang.
_FAR_TIME_OUT_SECONDS = 30
# Where scripts put what they download. Anything else, a checkpoint above all, must not reach the next trial.
_DOWNLOAD_FOLDERS = ["data", "Data", "dataset", "datasets", "Datasets", "downloads", "MNIST", "FashionMNIST"]
_DOWNLOAD_FOLDERS += ["cifar-10-batches-py", "cifar-10-python.tar.gz", "cifar-100-python", "cifar-100-python.tar.gz"]


@dataclass(frozen=True)
class Installation:
    """What makes a project look installed. `roots` are folders of it to import from.

    `site` holds its metadata and, under bin/, its commands; `generated` holds what its build adds to its own files.
    """

    roots: tuple[str, ...] = ()
    site: Mapping[str, bytes] = field(default_factory=dict)
    generated: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Resources:
    """What a trial is given besides its environment. `data` maps a name in the working folder to a host path."""

    cards: Sequence[Card] = ()
    data: Mapping[str, Path] = field(default_factory=dict)
    downloads: Path | None = None
    installation: Installation = field(default_factory=Installation)
    side_by_side: int = 1


def run_trial(
    settings: Settings,
    spec: Spec,
    repro: Repro,
    trial: Trial,
    venv: Venv,
    resources: Resources,
    layouts: Layouts,
    task: Task,
) -> Result:
    habits = repro.habits
    level = sandbox.level(settings)
    memory = spec.memory * 1e9 if spec.memory else 0.8 * psutil.virtual_memory().total
    timeout = spec.timeout * (_TIME_AFTER_A_TIME_OUT if trial.prefix and trial.prefix.after_time_out else 1)
    limits = Limits(min(timeout, trial.timeout or timeout), memory, measure_memory=spec.judge == "memory")
    task.activity = RUNNING
    key = repro.digest
    if generated := resources.installation.generated:
        key += codec.digest({name: sha256(content).hexdigest() for name, content in generated.items()})
        repro = replace(repro, files=merged(generated, repro.files))
    with scratch(settings) as folder, layouts.laid_out(key, repro.files, folder / "work"):
        _add_resources(folder / "work", resources)
        if trial.tracing:
            (folder / traces.FOLDER).mkdir()
        written = moved_seeds(repro, trial.seed)
        write_files(folder / "work", written.files)
        jail = _jail(spec, trial, venv, resources, folder, written.values)
        if level == "bubblewrap":
            # A Unix socket's path must be short, and DataLoader workers make theirs here.
            jail = replace(jail, variables={**jail.variables, "TMPDIR": "/tmp"})
        else:
            jail = replace(jail, variables={**jail.variables, "BISECTOR_PROBE_SHM": "1"})
        capture = Capture(repro, folder, spec, trial.prefix, hands_a_seed=bool(written.values))
        shm = None if level == "bubblewrap" else HostSharedMemory(capture.shared_memory_files)
        with _pipe(folder / "events") as events, _pipe(folder / "answers") as answers:

            def listen(chunk: bytes, stderr: bool) -> None:
                # The probe tells whose a line is before it is written.
                capture.events(events.read(1 << 20) or b"")
                capture.output(chunk, stderr)

            def followed() -> Behaviour | None:
                capture.events(events.read(1 << 20) or b"")
                task.detail = capture.latest
                curve = capture.curves.named().get(trial.guide.metric) if trial.guide else None
                return trial.guide.followed_by(tuple(curve.sketch)) if trial.guide and curve else None

            def enough() -> bool:
                has_followed = bool(followed())
                del capture.steps.answers[: answers.write(capture.steps.answers)]
                return has_followed or capture.steps.is_over or (capture.is_traced_enough and trial.tracing is not None)

            # Under a prefix the probe may be waiting for an answer.
            wake_fd = events.fileno() if trial.prefix else None
            ended = run_confined(repro.command, jail, level, task, listen, limits, enough, shm, wake_fd)
            side, task.detail = followed(), ""
        if resources.downloads:
            _keep_downloads(folder / "work", repro, resources.downloads)
        figures = capture.finish()
        digests, contents = traces.collected(folder) if trial.tracing else (Traces(), {})
        if capture.failure:
            disk.check_failure(folder, capture.failure.message)

    outcome = _outcome(trial, ended, capture, limits, side, bool(resources.cards))
    observation = replace(
        capture.observed(outcome),
        seconds=round(ended.seconds, 4),
        memory=max(capture.memory, ended.memory),
        sandbox=level,
        traces=digests,
        reads_the_clock=habits.reads_the_clock,
        lead_seconds=round(capture.lead_seconds, 3),
        took_no_chances=_is_one_thread(ended) and capture.finished and not (capture.drew or habits.takes_chances),
    )
    if _leaves_cores_idle(ended, limits) and _is_apart(spec, habits, level):
        fitting = psutil.virtual_memory().available // (2 * observation.memory or math.inf)
        observation = replace(observation, side_by_side=max(1, min(resources.side_by_side, int(fitting))))
    curves = {name: curve.points() for name, curve in capture.curves.named().items()}
    return Result(observation, curves, capture.log, figures, sorted(capture.uncompiled), contents, capture.imported_all)


@contextlib.contextmanager
def _pipe(path: Path) -> Iterator[FileIO]:
    """A named one, to or from the probe. It never blocks."""
    os.mkfifo(path)
    with FileIO(os.open(path, os.O_RDWR | os.O_NONBLOCK), "r+") as pipe:
        enlarge_pipe(pipe.fileno(), 1 << 20)
        yield pipe


def _is_apart(spec: Spec, habits: Habits, level: SandboxLevel) -> bool:
    """Whether trials cannot disturb each other. Only bubblewrap gives each its own ports."""
    is_timed = spec.measures_cost or is_cost(spec.metric or "") or habits.reads_the_clock
    return level == "bubblewrap" and not (spec.gpus or spec.network or is_timed)


def _is_one_thread(ended: Exit) -> bool:
    return ended.busy_threads is not None and ended.busy_threads < _ONE_THREAD


def _leaves_cores_idle(ended: Exit, limits: Limits) -> bool:
    """A run that is too quick to count its threads mostly imports, in one thread. If not, sharing slows it down."""
    return limits.seconds >= _FAR_TIME_OUT_SECONDS if ended.busy_threads is None else _is_one_thread(ended)


def _add_resources(work: Path, resources: Resources) -> None:
    write_files(work.parent / "site", resources.installation.site)
    kept = {name: resources.downloads / name for name in _DOWNLOAD_FOLDERS} if resources.downloads else {}
    for name, target in (*resources.data.items(), *kept.items()):
        if target.exists() and not target.is_symlink() and not os.path.lexists(work / name):
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).symlink_to(target)


def _keep_downloads(work: Path, repro: Repro, downloads: Path) -> None:
    for name in _DOWNLOAD_FOLDERS:
        given = any(path.partition("/")[0] == name for path in repro.files)
        if not given and not work.is_symlink() and not (work / name).is_symlink():
            with contextlib.suppress(OSError):
                (work / name).rename(downloads / name)


def _jail(
    spec: Spec, trial: Trial, venv: Venv, resources: Resources, folder: Path, moved: Collection[int]
) -> sandbox.Jail:
    jail = with_cards(venv.jail(folder), resources.cards)
    roots = [folder / "work" / root for root in resources.installation.roots]
    path = jail.variables["PATH"]
    if resources.installation.site:
        roots.append(folder / "site")
        path = f"{folder / 'site/bin'}:{path}"
    variables = {
        **jail.variables,
        "PATH": path,
        "PYTHONPATH": ":".join(map(str, [PROBE, *roots])),
        "PYTHONHASHSEED": str(trial.seed),
        "PYTEST_PLUGINS": "bisector_probe",
        "PYTEST_ADDOPTS": "-s -p no:cacheprovider",
        "BISECTOR_SEED": str(trial.seed),
        "BISECTOR_MOVED_SEEDS": " ".join(map(str, sorted(moved))),
        "BISECTOR_PROBE": str(folder),
        "BISECTOR_PROBE_IMPORTS": " ".join(spec.imports),
        "BISECTOR_PROBE_TRACE": "1" if trial.trace else "",
        "BISECTOR_PROBE_TRACING": codec.encode(trial.tracing) if trial.tracing else "",
    }
    if resources.downloads:
        variables |= sandbox.network_variables()
        variables |= {"BISECTOR_DOWNLOADS": str(resources.downloads), "HOME": str(resources.downloads)}
    return replace(
        jail,
        variables=variables | steps.variables(trial.prefix) | spec.env | bisector_trackers.OFFLINE,
        readable=[*jail.readable, *resources.data.values()],
        writable=[resources.downloads] if resources.downloads else [],
        network=spec.network,
    )


def _outcome(
    trial: Trial, ended: Exit, capture: Capture, limits: Limits, side: Behaviour | None, gpu: bool
) -> Observation:
    if ended.ended_by == "request" and (side or trial.tracing) and not capture.steps.is_over:
        return Observation(trial, "short", followed=side)
    if ended.ended_by == "request":
        # It was ended at the end of its prefix, so its exit status says nothing.
        ended = replace(ended, code=0)
    elif ended.ended_by:
        return Observation(trial, "failed", limits.failure(ended.ended_by))
    if ended.code == _SKIP_CODE:
        return Observation(trial, "skipped", Failure("exit 125", "the repro skipped it with exit 125"))
    if ended.code and capture.failure:
        return Observation(trial, "failed", capture.failure)
    number = ended.code - 128
    signalled = signal.Signals(number).name if 0 < number < 32 else None
    if ended.code and not (signalled and capture.finished):
        return Observation(trial, "failed", Failure(signalled or f"exit {ended.code}"))
    if gpu and not capture.used_gpu:
        return Observation(trial, "skipped", Failure("no GPU", "the repro finished without using the GPU"))
    # torch 1.7 on Python 3.9 often crashes or hangs while the interpreter shuts down. The run's numbers stand.
    late = "a hang" if signalled == "SIGALRM" else signalled
    return Observation(trial, "passed", Failure(late, "after the repro had ended") if late else None)
