"""How large a repro may be."""

from bisector.errors import TooLargeError

MAX_FILE_BYTES = 25 * 10**6
MAX_TOTAL_BYTES = 200 * 10**6
MAX_FILES = 10_000


class Allowance:
    """Counts sizes before anything is read, so that too much is refused quickly."""

    def __init__(self) -> None:
        self._files = self._bytes = 0

    def take(self, name: str, size: int) -> None:
        self._files += 1
        self._bytes += size
        remedy = "Keep data out of the repro and pass it with --data, or leave it out with --exclude."
        if size > MAX_FILE_BYTES:
            raise TooLargeError(f"{name} is over the limit of {MAX_FILE_BYTES // 10**6} MB a file. {remedy}", "repro")
        if self._bytes > MAX_TOTAL_BYTES:
            raise TooLargeError(f"The repro is over the limit of {MAX_TOTAL_BYTES // 10**6} MB. {remedy}", "repro")
        if self._files > MAX_FILES:
            raise TooLargeError(f"The repro is over the limit of {MAX_FILES:,} files. {remedy}", "repro")
