"""The memory, the cores and the disk that a running command takes."""

import contextlib
import os
import re
import subprocess
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path

import psutil

_NAMELESS = re.compile(r"(/memfd:|/dev/shm/).* \(deleted\)")
# In /proc/PID/smaps. A file's anonymous pages are those that the process has changed in a private copy.
_MAPPING = re.compile(rb"(?ms)^\w+-\w+ \S+ \w+ (\w+):(\w+) (\d+).*?^Pss: +(\d+).*?^Anonymous: +(\d+)")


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


def memory(
    tree: Sequence[psutil.Process], folders: Sequence[str], files: Iterable[os.stat_result], exact_above: float
) -> int:
    """Of these processes and of their files that are held in memory; 0 if surely no more than `exact_above`.

    `folders` are in-memory file systems of their own, and `files` are theirs on others. RSS is cheap but counts shared
    pages once a fork, so PSS has the last word.
    """
    by_device = dict(filter(None, (_held_in(folder, tree[0].pid) for folder in folders if tree)))
    by_file = {
        (status.st_dev, status.st_ino): status.st_blocks * 512
        for status in (*files, *_open_in_memory(tree))
        if status.st_dev not in by_device
    }
    in_files = sum(by_device.values()) + sum(by_file.values())
    resident = proportional = 0
    for process in tree:
        with contextlib.suppress(psutil.Error):
            resident += process.memory_info().rss
    if resident + in_files <= exact_above:
        return 0
    for process in tree:
        with contextlib.suppress(psutil.Error, OSError):
            proportional += _pss_without(process, by_device, by_file) if in_files else process.memory_full_info().pss
    return proportional + in_files


def _held_in(folder: str, pid: int) -> tuple[int, int] | None:
    """(device, bytes) of the file system that the process has mounted there."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
        descriptor = os.open(f"/proc/{pid}/root{folder}", os.O_PATH)
        opened.callback(os.close, descriptor)
        # While the sandbox is being set up, the process still sees the host's.
        if (device := os.fstat(descriptor).st_dev) != os.stat(folder).st_dev:
            space = os.fstatvfs(descriptor)
            return device, (space.f_blocks - space.f_bfree) * space.f_frsize
    return None


def _open_in_memory(tree: Sequence[psutil.Process]) -> Iterator[os.stat_result]:
    """In-memory files with no name, which only a descriptor keeps."""
    for process in tree:
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{process.pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    if _NAMELESS.fullmatch(os.readlink(link)):
                        yield link.stat()


def _pss_without(process: psutil.Process, devices: Container[int], files: Container[tuple[int, int]]) -> int:
    """A file that is mapped, as a DataLoader's batches are, would otherwise count twice."""
    total = 0
    for major, minor, inode, pss, private in _MAPPING.findall(Path(f"/proc/{process.pid}/smaps").read_bytes()):
        device = os.makedev(int(major, 16), int(minor, 16))
        is_counted = device in devices or (device, int(inode)) in files
        total += min(int(pss), int(private)) if is_counted else int(pss)
    return total * 1024


def disk(folder: Path) -> int:
    # du reaches any depth. It fails when a file vanishes under it, but still gives its total.
    total = subprocess.run(["du", "-sk", "--", folder], capture_output=True, check=False).stdout.split()
    return int(total[0]) * 1024 if total else 0
