"""The `bisector` command, whose last line says how many seconds uv spent fetching and unpacking wheels."""

import atexit
import sys
import time
from typing import Any

from cli.main import main
from workers import environments

_uv, _seconds = environments.uv, [0.0]


def _timed(*arguments: Any) -> str:
    started = time.monotonic()
    try:
        return _uv(*arguments)
    finally:
        _seconds.append((time.monotonic() - started) * ("install" in arguments))


if __name__ == "__main__":
    environments.uv = _timed
    atexit.register(lambda: print(sum(_seconds), file=sys.stderr))
    main()
