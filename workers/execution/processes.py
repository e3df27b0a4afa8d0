"""Running a command to its end: its output as it comes, its limits, and no process left behind."""

import contextlib
import fcntl
import os
import selectors
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bisector.errors import MachineError
from bisector.settings import SandboxLevel
from bisector.trial import Failure
from workers.execution import disk, sandbox, shared_memory, supervisor, usage
from workers.execution.shared_memory import HostSharedMemory
from workers.execution.task import Task

# Gets each chunk of output, and whether it came from standard error.
Listener = Callable[[bytes, bool], None]
# Why a command was ended: a limit, or the request of whoever listens to it.
Ending = Literal["request", "time-out", "memory cap", "disk cap"]
_TICK_SECONDS = 0.05
_MEMORY_SECONDS = 0.25
_DISK_SECONDS = 1.0
_TELLING_SECONDS = 1.0
_DEFAULT_SCRATCH_GB = 50
_ALWAYS_ALLOWED_BYTES = 2 * 10**9
# Enough for the error under a long traceback, or above pytest's summary.
_LAST_BYTES = 1 << 15
# Each chunk of a flood of output has its last lines read one by one, so chunks are four times the usual size.
_PIPE_BYTES = 1 << 18
# After so many small reads, each waits a moment for more. Waking for every line takes longer than reading it.
_MANY_READS, _SMALL_READ_BYTES, _GATHER_SECONDS = 1000, 4096, 0.002
# Runs a tool, and kills its process group once the standard input closes, as it does when the worker dies. A trusted
# tool stays in its group, so it does not need the supervisor, whose start takes as long as most calls of uv.
_UNTIL_INPUT_CLOSES = """exec 3<&0
"$@" 3<&- & tool=$!
{ read -r line <&3; kill -s KILL 0; } >&- 2>&- & guard=$!
wait $tool; code=$?
kill -s KILL $guard; wait $guard 2>&-
exit $code"""


@dataclass(frozen=True)
class Limits:
    seconds: float = 3600
    memory: float = float("inf")
    measure_memory: bool = False

    def failure(self, limit: Ending) -> Failure:
        if limit == "memory cap":
            return Failure(limit, f"used over {self.memory / 1e9:.3g} GB")
        if limit == "disk cap":
            return Failure(limit, "wrote more to its scratch folder than BISECTOR_SCRATCH_GB allows")
        return Failure(limit, f"still running after {self.seconds:g} s")


@dataclass(frozen=True)
class Exit:
    """`ended_by` is set if the command did not end by itself. `busy_threads` is None if it was too quick to tell."""

    code: int
    seconds: float
    memory: int = 0
    ended_by: Ending | None = None
    busy_threads: float | None = None


class _Meter:
    """Holds a running command against its limits, measuring each no more often than it is worth."""

    def __init__(self, limits: Limits, task: Task, scratch: Path | None = None, shm: HostSharedMemory | None = None):
        """A confined command has a `scratch` folder and, without `shm`, in-memory folders of its own."""
        self._limits, self._task, self._scratch, self._shm = limits, task, scratch, shm
        self._started = time.monotonic()
        self._memory_due, self._disk_due = _MEMORY_SECONDS, _DISK_SECONDS
        self.peak = 0
        self.least_free = float("inf")
        self._thread_seconds: dict[int, float] = {}

    @property
    def busy_threads(self) -> float | None:
        """All the processor time over that of the busiest thread, which other load on the machine does not change."""
        times = self._thread_seconds.values()
        return sum(times) / max(*times, _TELLING_SECONDS / 2) if times and self.seconds >= _TELLING_SECONDS else None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def exceeded(self, pid: int) -> Ending | None:
        if self.seconds > self._limits.seconds:
            return "time-out"
        if self.seconds > self._memory_due and self._peak_memory(pid) > self._limits.memory:
            return "memory cap"
        if self._scratch:
            self.least_free = min(self.least_free, disk.check_room(self._scratch))
            if self.seconds > self._disk_due and self._is_over_disk_cap(self._scratch):
                return "disk cap"
        return None

    def _peak_memory(self, pid: int) -> int:
        self._memory_due = self.seconds + _MEMORY_SECONDS
        tree = usage.descendants(pid)
        self._thread_seconds |= usage.thread_seconds(tree)
        if self._shm:
            self._shm.look_at(tree)
        folders = sandbox.MEMORY_FOLDERS if self._scratch and not self._shm else ()
        exact_above = 0 if self._limits.measure_memory else self._limits.memory
        self.peak = max(self.peak, usage.memory(tree, folders, self._shm.files() if self._shm else (), exact_above))
        return self.peak

    def _is_over_disk_cap(self, scratch: Path) -> bool:
        began, chosen = self.seconds, self._task.scratch_gb
        written = usage.disk(scratch)
        # A folder of very many files is measured less often, so that measuring takes at most 2% of the time.
        self._disk_due = began + max(_DISK_SECONDS, 50 * (self.seconds - began))
        # Free space varies from trial to trial, so reaching half of it says nothing about a release.
        if chosen is None and written > max(_ALWAYS_ALLOWED_BYTES, disk.free_bytes(scratch)):
            raise disk.DiskFullError(scratch, f"A trial's {written / 1e9:.1f} GB of files leave too little space")
        return written > (chosen or _DEFAULT_SCRATCH_GB) * 1e9


def _read_ready(streams: selectors.BaseSelector, listen: Listener, wake_fd: int | None) -> int:
    """Waits a tick at most. Gives the number of bytes."""
    count = 0
    for key, _ in streams.select(_TICK_SECONDS):
        if key.fd == wake_fd:
            continue
        if chunk := os.read(key.fd, _PIPE_BYTES):
            count += len(chunk)
            listen(chunk, key.data)
        else:
            streams.unregister(key.fileobj)
    return count


def _run(
    command: Sequence[str],
    variables: Mapping[str, str],
    folder: Path,
    task: Task,
    listen: Listener,
    meter: _Meter,
    enough: Callable[[], bool] = bool,
    status_fd: int | None = None,
    wake_fd: int | None = None,
) -> Exit:
    task.check()
    ended_by: Ending | None = None
    small_reads = 0
    pipe, inherited = subprocess.PIPE, () if status_fd is None else (status_fd,)
    with (
        subprocess.Popen(
            command,
            env=variables,
            cwd=folder,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            pass_fds=inherited,
            process_group=0,
        ) as process,
        selectors.DefaultSelector() as streams,
    ):
        assert process.stdin and process.stdout and process.stderr

        def end() -> None:
            # bubblewrap takes its namespace with it; the supervisor cleans up when its input closes.
            assert process.stdin
            process.stdin.close()
            if inherited:
                process.kill()

        if inherited:
            process.stdin.close()
        enlarge_pipe(process.stdout.fileno(), _PIPE_BYTES)
        streams.register(process.stdout, selectors.EVENT_READ, False)
        streams.register(process.stderr, selectors.EVENT_READ, True)
        if wake_fd is not None:
            streams.register(wake_fd, selectors.EVENT_READ)
        try:
            # The wrapper holds both pipes, so they close only when all is over.
            while streams.get_map().keys() - {wake_fd}:
                if 0 < _read_ready(streams, listen, wake_fd) < _SMALL_READ_BYTES and wake_fd is None:
                    small_reads += 1
                    if small_reads > _MANY_READS:
                        time.sleep(_GATHER_SECONDS)
                task.check()
                wanted = enough()
                if ended_by is None and streams.get_map().keys() - {wake_fd}:
                    ended_by = "request" if wanted else meter.exceeded(process.pid)
                    if ended_by:
                        end()
            return Exit(process.wait(), meter.seconds, meter.peak, ended_by, meter.busy_threads)
        finally:
            end()


def enlarge_pipe(descriptor: int, size: int) -> None:
    # A user may have only so much memory in pipes.
    with contextlib.suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, size)


def run_trusted(
    command: Sequence[str], task: Task, variables: Mapping[str, str], listen: Listener | None = None
) -> tuple[int, str, str]:
    """(exit code, standard output, standard error) of a tool such as uv."""
    streams = bytearray(), bytearray()

    def keep(chunk: bytes, stderr: bool) -> None:
        streams[stderr].extend(chunk)
        if listen:
            listen(chunk, stderr)

    guarded = ["/bin/sh", "-c", _UNTIL_INPUT_CLOSES, "sh", *command]
    result = _run(guarded, variables, Path("/"), task, keep, _Meter(Limits(seconds=4 * 3600), task))
    return result.code, streams[0].decode(errors="replace"), streams[1].decode(errors="replace")


def run_confined(
    command: Sequence[str],
    jail: sandbox.Jail,
    level: SandboxLevel,
    task: Task,
    listen: Listener,
    limits: Limits,
    enough: Callable[[], bool] = bool,
    shm: HostSharedMemory | None = None,
    wake_fd: int | None = None,
) -> Exit:
    """`enough` is asked often whether to end the command, and at once when `wake_fd` can be read.

    `shm` is for a caller who learns of files that the command made.
    """
    first_error, last_output = bytearray(), bytearray()

    def keep(chunk: bytes, stderr: bool) -> None:
        if stderr and not first_error:
            first_error.extend(chunk[:500])
        last_output.extend(chunk)
        del last_output[:-_LAST_BYTES]
        listen(chunk, stderr)

    shm = None if level == "bubblewrap" else shm or HostSharedMemory()
    meter = _Meter(limits, task, jail.folder, shm)
    reading, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    try:
        wrapped = sandbox.wrap(command, jail, level, writing)
        status_fd = writing if level == "bubblewrap" else None
        result = _run(
            wrapped, jail.variables_under(level), jail.folder / "work", task, keep, meter, enough, status_fd, wake_fd
        )
        os.write(writing, b"\n")
        status = os.read(reading, 4096)
        # Also if it passed: it may have caught the error, and gone on without a file.
        disk.check_room(jail.folder)
        disk.check_failure(jail.folder, last_output.decode(errors="replace"), meter.least_free)
        if shm and result.code and shared_memory.FOLDER.is_dir():
            disk.check_failure(shared_memory.FOLDER, last_output.decode(errors="replace"))
    finally:
        os.close(reading)
        os.close(writing)
        if shm:
            shm.remove()
    # bubblewrap's own failure exits 1 like a failing script; only its status report tells them apart.
    if level == "bubblewrap":
        broken = b"exit-code" not in status and result.ended_by is None
    else:
        broken = result.code < 0 or (result.code == supervisor.FAILED and first_error.startswith(b"supervisor:"))
    if broken:
        raise MachineError(f"The sandbox failed: {first_error.decode(errors='replace').strip() or 'it was killed'}")
    return result
