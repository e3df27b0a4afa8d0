"""A file of a trace: lines of JSON, and raw bytes where a line announces them. It has a limit, and no buffer."""

import _thread
import json
import os

# A diagnosis has at most eight traces of steps and two of calls, which stay under 200 MB together.
STEPS_BYTES = 8 * 10**6
CALLS_BYTES = 64 * 10**6
_HEAD_BYTES = 128


class TraceFile:
    def __init__(self, path: str, most_bytes: int) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        self._size, self._most_bytes = _HEAD_BYTES, most_bytes
        # On a GPU, gradients arrive in other threads.
        self._lock = _thread.allocate_lock()
        self.set_head({})

    @property
    def room(self) -> int:
        return self._most_bytes - self._size

    def set_head(self, facts: "dict[str, object]") -> None:
        """The first line is written over, so that it is up to date however the run ends."""
        os.pwrite(self._descriptor, json.dumps(facts).encode().ljust(_HEAD_BYTES - 1) + b"\n", 0)

    def add(self, line: "dict[str, object]", content: bytes = b"") -> bool:
        """False if there is no room for it."""
        data = json.dumps(line, separators=(",", ":")).encode() + b"\n" + content
        with self._lock:
            if len(data) > self.room:
                return False
            self._size += os.pwrite(self._descriptor, data, self._size)
        return True
