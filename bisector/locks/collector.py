"""Entries of any format, gathered into a Lock."""

import re
from collections import defaultdict
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from bisector.locks import markers
from bisector.locks.lock import Format, Lock, Pin, Reason, Skipped
from bisector.locks.markers import EVERYWHERE, MACHINES, NOWHERE, PYTHONS, Targets

# Of one package. Each is compared with all before it.
_MOST_ENTRIES = 100


@dataclass(frozen=True)
class Entry:
    """Where a version is written. `included` is the file that `line` is in, or empty for the lock itself."""

    name: str
    version: Version
    targets: Targets
    optional: bool
    included: str
    line: int


class Collector:
    """A reader sets `included` and `line` as it goes, so that any ValueError it meets can be given a place."""

    def __init__(self) -> None:
        self.format = Format.REQUIREMENTS
        self.included, self.line = "", 1
        self.python: str | None = None
        self.entries: defaultdict[str, list[Entry]] = defaultdict(list)
        self._requires_python = ""
        self._targets = EVERYWHERE
        self._skipped: list[Skipped] = []

    def require_python(self, specifier: str) -> None:
        self._requires_python = str(markers.python_range(specifier))
        self._targets = markers.allowing(specifier)
        if len(pythons := {python for python, _ in self._targets}) == 1:
            self.python = min(pythons)

    def skip(self, text: str, reason: Reason, name: str = "") -> None:
        self._skipped.append(Skipped(self.line, text, reason, canonicalize_name(name), self.included))

    def skip_source(self, name: str, *source: object) -> None:
        """A package from off the index. `source` is its address, and whatever fixes its content."""
        text = f"{canonicalize_name(name)} @ {' '.join(str(part) for part in source if part)}"
        self.skip(text, Reason.NOT_FROM_INDEX, name)

    def clashes(self, name: str, version: str, targets: Targets) -> bool:
        others = (entry for entry in self.entries.get(canonicalize_name(name), ()) if entry.targets & targets)
        return any(Version(entry.version.public) != Version(Version(version).public) for entry in others)

    def add(self, name: str, version: str, targets: Targets = EVERYWHERE, *, optional: bool = False) -> None:
        """Where two entries are for one target, the first holds."""
        text = f"{name}=={version}"
        # pip renames a package to ~umpy while it removes it, and lists that as ~umpy or -umpy.
        if name.startswith(("~", "-")):
            return self.skip(text, Reason.LEFT_OVER)
        name, targets = canonicalize_name(name, validate=True), targets & self._targets
        try:
            parsed = Version(version)
        except InvalidVersion:
            if not re.fullmatch(r"\w[\w.+~:!-]*", version):
                raise
            return self.skip(text, Reason.NOT_A_VERSION, name)
        if not targets:
            return self.skip(text, Reason.OTHER_PLATFORM, name)
        if len(self.entries[name]) >= _MOST_ENTRIES:
            raise ValueError(f"{name} is listed over {_MOST_ENTRIES} times")
        taken = NOWHERE.union(*(entry.targets for entry in self.entries[name]))
        if targets <= taken and self.clashes(name, version, targets):
            return self.skip(text, Reason.OTHER_VERSION, name)
        self.entries[name].append(Entry(name, parsed, targets, optional, self.included, self.line))

    def lock(self) -> Lock:
        pins = []
        for name in sorted(self.entries):
            taken = NOWHERE
            for entry in self.entries[name]:
                pins += self._pins(entry, entry.targets - taken)
                taken |= entry.targets
        skipped = tuple(sorted(self._skipped, key=lambda entry: (entry.included, entry.line)))
        return Lock(self.format, tuple(pins), skipped, self.python, self._requires_python)

    def _pins(self, entry: Entry, targets: Targets) -> list[Pin]:
        """One for each set of machines that have the same Pythons."""
        machines_of: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        for machine in MACHINES:
            if pythons := tuple(python for python in PYTHONS if (python, machine) in targets):
                machines_of[pythons].append(machine)
        return [
            Pin(
                entry.name,
                entry.version.public,
                () if len(pythons) * len(MACHINES) == len(self._targets) else pythons,
                entry.optional,
                entry.version.local or "",
                () if len(machines) == len(MACHINES) else tuple(machines),
            )
            for pythons, machines in machines_of.items()
        ]
