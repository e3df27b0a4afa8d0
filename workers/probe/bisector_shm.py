"""Tells the worker of files that the repro writes in the host's /dev/shm, so that they are counted and removed."""

import os

MYPY = False
if MYPY:
    from typing import Any, Callable

_WRITES = os.O_WRONLY | os.O_RDWR


def watcher(send: "Callable[..., None]") -> "Callable[[str, Any], None]":
    """An audit hook."""

    def watch(event: str, arguments: "Any") -> None:
        if event != "open" and event != "mmap.__new__":
            return
        try:
            if event == "mmap.__new__":
                # shm_open has no event, but what it opens is then mapped.
                path = os.readlink("/proc/self/fd/%d" % arguments[0])
            elif arguments[2] & _WRITES:
                path = os.path.abspath(os.fsdecode(arguments[0]))
            else:
                return
        except Exception:
            return
        if path.startswith("/dev/shm/"):
            send("shm", path)

    return watch
