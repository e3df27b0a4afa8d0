"""The memory, the cores and the disk that a running command takes."""

import contextlib
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import psutil


def descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def thread_seconds(tree: Sequence[psutil.Process]) -> dict[int, float]:
    """The processor time of each thread so far."""
    seconds: dict[int, float] = {}
    for process in tree:
        with contextlib.suppress(psutil.Error, OSError):
            seconds |= {thread.id: thread.user_time + thread.system_time for thread in process.threads()}
    return seconds


def memory(tree: Sequence[psutil.Process], folders: Sequence[str], exact_above: float) -> int:
    """Of these processes and of their in-memory `folders`; 0 if that is surely no more than `exact_above`.

    RSS is cheap but counts shared pages once a fork, so PSS has the last word.
    """
    in_files = sum(_held_in(folder, tree[0].pid) for folder in folders) if tree else 0
    resident = proportional = shared = 0
    for process in tree:
        with contextlib.suppress(psutil.Error):
            resident += process.memory_info().rss
    if resident + in_files <= exact_above:
        return 0
    for process in tree:
        with contextlib.suppress(psutil.Error, OSError):
            proportional += process.memory_full_info().pss
            shared += _mapped_shared(process.pid) if in_files else 0
    # A file that is mapped, as a DataLoader's batches are, is in both sums.
    return proportional + max(0, in_files - shared)


def _held_in(folder: str, pid: int) -> int:
    """Bytes in the file system that the process has mounted there."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
        descriptor = os.open(f"/proc/{pid}/root{folder}", os.O_PATH)
        opened.callback(os.close, descriptor)
        # While the sandbox is being set up, the process still sees the host's.
        if os.fstat(descriptor).st_dev != os.stat(folder).st_dev:
            space = os.fstatvfs(descriptor)
            return (space.f_blocks - space.f_bfree) * space.f_frsize
    return 0


def _mapped_shared(pid: int) -> int:
    found = re.search(r"Pss_Shmem:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
    return int(found[1]) * 1024 if found else 0


def disk(folder: Path) -> int:
    # du reaches any depth. It fails when a file vanishes under it, but still gives its total.
    total = subprocess.run(["du", "-sk", "--", folder], capture_output=True, check=False).stdout.split()
    return int(total[0]) * 1024 if total else 0
