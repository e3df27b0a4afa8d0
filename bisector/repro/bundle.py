"""A repro, ready to run: its files and the command that starts it."""

import bisect
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import IO, Literal

from bisector import codec
from bisector.repro.files import Files
from bisector.repro.habits import Habits, habits_of
from bisector.repro.selection import LeftOutPath

Role = Literal["good", "bad", "installed"]


@dataclass(frozen=True)
class Statement:
    """What a bug report says of one version. The package is None where the text does not name it."""

    package: str | None
    version: str
    role: Role
    in_comment: bool = False


@dataclass(frozen=True)
class Repro:
    """`entry` is the file that the command runs, if known. `cells` holds (first line, number) of notebook cells."""

    name: str
    files: Mapping[str, bytes]
    command: tuple[str, ...]
    entry: str | None = None
    cells: tuple[tuple[int, int], ...] = ()
    requirements: tuple[str, ...] = field(default=(), compare=False)
    notices: tuple[str, ...] = field(default=(), compare=False)
    stated: tuple[Statement, ...] = field(default=(), compare=False)
    left_out: tuple[LeftOutPath, ...] = field(default=(), compare=False)

    @cached_property
    def digest(self) -> str:
        contents = {path: sha256(content).hexdigest() for path, content in self.files.items()}
        return codec.digest(contents, self.command, self.cells, self.requirements)

    @cached_property
    def habits(self) -> Habits:
        return habits_of(self.files)

    def place(self, path: str, line: int) -> str:
        """A line of the repro as its author knows it."""
        position = bisect.bisect_right(self.cells, line, key=lambda cell: cell[0])
        if path != self.entry or not position:
            return f"{path}:{line}"
        start, number = self.cells[position - 1]
        return f"cell {number}, line {line - start + 1}"

    def pack(self, stream: IO[bytes]) -> None:
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("repro.json", codec.encode(replace(self, files={})))
            for path, content in self.files.items():
                archive.writestr(f"files/{path}", content)

    @classmethod
    def unpack(cls, stream: IO[bytes]) -> "Repro":
        files = Files()
        with zipfile.ZipFile(stream) as archive:
            for name in archive.namelist():
                if name.startswith("files/"):
                    files.add(name.removeprefix("files/"), archive.read(name))
            return replace(codec.decode(cls, archive.read("repro.json").decode()), files=files)
