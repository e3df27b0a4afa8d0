"""Reading a long log quickly: most of its lines differ from an earlier one only in their digits.

Such lines have their names and numbers in the same places, so those are looked for once.
"""

import re

from bisector.metrics import text
from bisector.metrics.text import Layout, Reading

_ALL_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
# A number that stands alone, up to its exponent, and else any digits. Those may belong to a name, as in `top5`.
_DIGITS = re.compile(r"(?:(?<![^\s=:,\['\"])-?|(?<=\()-?(?=\d+\.))\d++(?:\.\d++)?+(?!\w*'s)|(?P<in_a_word>\d+)")
_MOST_KEPT, _LONGEST_KEPT = 5000, 1000


def _fixed_digits(line: str) -> list[slice]:
    """Those that decide more than a value or a step."""
    spans = [found.span() for found in _DIGITS.finditer(line) if found["in_a_word"]]
    spans += [found.span() for found in text.RANK.finditer(line)]
    return [slice(*span) for span in spans]


class LineReader:
    """Gives what `text.read_line` does, for lines without colour."""

    def __init__(self, wanted: str | None, stderr: bool) -> None:
        self._wanted, self._stderr = wanted, stderr
        # By the line with all digits made zeros, and then by its fixed digits.
        self._known: dict[bytes, tuple[list[slice], dict[str, Layout]]] = {}
        self._count = 0
        # Whether some value was read only because it was asked for.
        self.has_read_on_request = False

    def read(self, line: str) -> list[Reading]:
        zeroed = line.encode("utf-8", "replace").translate(_ALL_ZEROS)
        places, layouts = self._known.get(zeroed) or (_fixed_digits(line), {})
        fixed = ""
        for place in places:
            fixed += line[place]
        if (layout := layouts.get(fixed)) is not None:
            return layout.read(line)
        if text.may_be_json(line):
            return self._compared(text.read_line(line, self._wanted, self._stderr), line)
        layouts[fixed] = layout = text.layout_of(line, self._wanted, self._stderr)
        self._count += 1
        if self._count % _MOST_KEPT == 0:
            self._known.clear()
        if len(line) <= _LONGEST_KEPT:
            self._known[zeroed] = places, layouts
        return self._compared(layout.read(line), line)

    def _compared(self, readings: list[Reading], line: str) -> list[Reading]:
        if self._wanted and not self.has_read_on_request:
            unasked = text.read_line(line, None, self._stderr)
            self.has_read_on_request = [one.name for one in readings] != [one.name for one in unasked]
        return readings
