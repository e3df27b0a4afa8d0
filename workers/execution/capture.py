"""What a trial emits, read as it comes and in bounded memory: output, the probe's events, and files."""

import hashlib
import os
import re
import stat
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from bisector.job import Figure
from bisector.metrics import files, text
from bisector.metrics.curves import TRACKERS, Curves
from bisector.metrics.names import is_metric
from bisector.metrics.repeated_lines import LineReader
from bisector.metrics.tables import FURTHEST_HEADER, Tables
from bisector.metrics.text import Reading
from bisector.repro.bundle import Repro
from bisector.spec import Options, metric_name
from bisector.trial import Failure, Observation, Prefix, Seeding
from workers.execution.layout import LAID_OUT_NS
from workers.execution.scratch import walk
from workers.execution.secrets import Secrets
from workers.execution.steps import StepCounter
from workers.execution.transcript import Transcript

LOG_BYTES = 10**6
_LINE_BYTES = 1 << 14
# From this size on, a chunk of output is first searched as a whole.
_FLOOD_BYTES = 2000
_MOST_FIGURES = 16
_FIGURE_BYTES = 2 * 10**6
_MOST_TESTS = 5000
_MOST_CALLS = 100_000
_MOST_GENERATORS = 20
_MAY_HOLD_A_NUMBER = re.compile(rb"[0-9]|nan|inf", re.I)
_LOWER_CASE_AND_ZEROS = bytes.maketrans(b"NAIF123456789", b"naif000000000")
# Masking is slow, and most rows of a long table have no date, path, version or address.
_MAY_NEED_A_MASK = re.compile(r"[:/]|\d[-_x]\w|\.\d+\.|(?<![.\d])\d{6}")
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
# Pictures are known by their first bytes. SVG is not among them: it can hold scripts.
_PICTURES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp"}


class Log:
    """The head and the tail of the output."""

    _HALF = LOG_BYTES // 2 - 50

    def __init__(self) -> None:
        self._head, self._tail = bytearray(), bytearray()
        self._size = 0

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        room = self._HALF - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -self._HALF]

    def __bytes__(self) -> bytes:
        cut = self._size - len(self._head) - len(self._tail)
        return bytes(self._head + (f"\n[... {cut:,} bytes left out ...]\n".encode() if cut else b"") + self._tail)


class Capture:
    def __init__(
        self, repro: Repro, folder: Path, options: Options, prefix: Prefix | None = None, *, hands_a_seed: bool = False
    ) -> None:
        """`hands_a_seed` means that a seed in the repro's source was moved."""
        self._repro, self._folder, self._wanted = repro, folder, options.metric
        self._secrets = Secrets(options.env)
        self._transcript = Transcript({"bad_if": options.bad_if, "good_if": options.good_if}, options.metric)
        self._tables = {stderr: Tables() for stderr in (False, True)}
        self._readers = {stderr: LineReader(options.metric, stderr) for stderr in (False, True)}
        self._read_on_request = False
        self._hands_a_seed, self._seeded_by = hands_a_seed, set[str]()
        self._generators: dict[str, set[str]] = {"unseeded": set(), "unreached": set()}
        self._tests: dict[str, Failure | None] = {}
        self._partial = {False: b"", True: b"", None: b""}
        self._output = hashlib.blake2b(digest_size=8)
        self._log = Log()
        self.curves = Curves(options.metric)
        self.steps = StepCounter(prefix, options.metric)
        self.failure: Failure | None = None
        self._failure_is_root = False
        self.memory = 0
        self.used_gpu = False
        self.drew = False
        self.imported_all = False
        # The last step that a diagnosis asked for is over.
        self.is_traced_enough = False
        # The paths under /dev/shm that the probe saw opened for writing.
        self.shared_memory_files: set[str] = set()
        self.uncompiled: set[str] = set()
        # Until a series had its second point: a setting that is printed at the start is no curve.
        self.lead_seconds = 0.0
        self._started = time.monotonic()
        self._begun: set[str] = set()
        self._latest: Reading | None = None
        # Whether the last Python that the command started ran to its end.
        self.finished = False
        self._executed: defaultdict[str, set[int]] = defaultdict(set)
        self._reached: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self._calls = 0
        self._paths = re.compile(re.escape(os.fsencode(folder.parent.parent)) + rb"/\w+/\w+")

    @property
    def log(self) -> bytes:
        return self._secrets.masked(bytes(self._log))

    def observed(self, ended: Observation) -> Observation:
        """With all that was captured, and without the values of --env."""
        series = self.curves.series()
        on_request = self._read_on_request or any(reader.has_read_on_request for reader in self._readers.values())
        for name, one in series.items() if on_request else ():
            series[name] = replace(one, on_request=self._wanted in (name, one.part_of))
        steps = self.steps.steps()
        # A test that was stopped with its training has passed so far.
        passed = [None, Failure("unfinished")] if steps and steps.stopped else [None]
        tests = {name: None if failure in passed else failure for name, failure in self._tests.items()}
        return replace(
            ended,
            steps=self._secrets.masked(steps),
            asked=self._wanted,
            seeding=self._seeding(),
            failure=self._secrets.masked(ended.failure),
            series=series,
            output=self._secrets.masked(self._transcript.output()),
            output_digest=self._output.hexdigest(),
            tests=self._secrets.masked(tests),
            left_out=(*self.curves.left_out(), *self._transcript.left_out()),
            executed={path: tuple(sorted(lines)) for path, lines in self._executed.items()},
            reached={path: tuple(sorted(counts.items())) for path, counts in self._reached.items()},
        )

    def _seeding(self) -> Seeding:
        return Seeding(
            fixed=self._hands_a_seed or "repro" in self._seeded_by,
            in_a_library="library" in self._seeded_by,
            unseeded=tuple(sorted(self._generators["unseeded"])),
            unreached=() if self._hands_a_seed else tuple(sorted(self._generators["unreached"])),
        )

    def _whole_lines(self, chunk: bytes, stream: bool | None) -> bytes:
        data = self._partial[stream] + chunk
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        self._partial[stream] = data[end:][-_LINE_BYTES:]
        return data[:end]

    def output(self, chunk: bytes, stderr: bool) -> None:
        self._log.add(chunk)
        self._read_text(self._whole_lines(chunk, stderr), stderr)

    def _read_text(self, lines: bytes, stderr: bool) -> None:
        if not stderr:
            # The paths of the scratch folder and the environment differ from run to run.
            self._output.update(self._paths.sub(b"", lines) if b"/" in lines else lines)
        transcript, tables, reader = self._transcript, self._tables[stderr], self._readers[stderr]
        is_only_words = len(lines) > _FLOOD_BYTES and _has_no_number(lines)
        if is_only_words and not transcript.needs_each_line(lines, stderr):
            lines = b"\n".join(lines.rsplit(b"\n", FURTHEST_HEADER + 2)[-FURTHEST_HEADER - 1 :])
        for raw in lines.splitlines():
            line, row = text.plain(raw[-_LINE_BYTES:].decode("utf-8", "replace")), None
            if is_only_words or not _MAY_HOLD_A_NUMBER.search(raw):
                tables.other_line(line)
            elif line not in transcript.warning_lines:
                row = tables.row(line)
                for reading in row or reader.read(line) or self._read_nameless(line, stderr):
                    self._add(reading if transcript.is_own(line, reading) else reading._replace(own=False))
            transcript.line(line, stderr, bool(row))

    def _read_nameless(self, line: str, stderr: bool) -> list[Reading]:
        if text.is_progress_bar(line) or text.is_warning(line):
            return []
        return self._tables[stderr].nameless_row(
            self._transcript.masked(line) if _MAY_NEED_A_MASK.search(line) else line
        )

    def _add(self, reading: Reading) -> None:
        secrets = self._secrets
        if secrets.may_be_in_names and (secrets.is_in(reading.name) or secrets.is_in(reading.label)):
            return
        self.curves.add(reading)
        self.steps.saw(reading)
        if self._latest is None or reading.name == self._latest.name or self._outranks(reading, self._latest):
            self._latest = reading
        if not self.lead_seconds and len(self._begun) < _MOST_TESTS:
            if reading.name in self._begun:
                self.lead_seconds = time.monotonic() - self._started
            self._begun.add(reading.name)

    def _outranks(self, one: Reading, other: Reading) -> bool:
        return self.curves.priority(one.name) < self.curves.priority(other.name)

    @property
    def latest(self) -> str:
        """The last value of the series that matters most, in words."""
        if (reading := self._latest) is None:
            return ""
        step = "" if reading.step is None else f" at step {reading.step:,}"
        return self._secrets.masked(f"{_printable(reading.name)[:60]} {reading.value:.4g}{step}")

    def events(self, chunk: bytes) -> None:
        """The repro can write to the same pipe, so nothing here is trusted to be well formed."""
        for line in self._whole_lines(chunk, None).decode(errors="replace").split("\n"):
            try:
                self._event(line.split("\t"))
            except ValueError:
                continue

    def _event(self, fields: list[str]) -> None:  # noqa: C901 - a flat table, one case for each event
        match fields:
            case ["metric", sent_by, name, value, step]:
                source, _, library = sent_by.partition(" ")
                if source in ("logged", "backward", *TRACKERS):
                    at = int(step[:15]) if step.isdecimal() else None
                    self._metric(Reading(metric_name(name), float(value), at, source=source, own=not library))
            case ["step", *details]:
                self.steps.event(details)
            case ["printed", path, number, in_order, *parts]:
                place = _printable(self._repro.place(path, int(number)))[-200:]
                self._transcript.own_line(place, "\t".join(parts), in_order == "1")
            case ["plotted", "figure" | "image" as source, name, values]:
                for value in values.split():
                    self._add(Reading(metric_name(name), float(value), source=source))
            case ["seeded", "repro" | "library" as by]:
                self._seeded_by.add(by)
            case ["unseeded" | "unreached" as kind, name] if len(self._generators[kind]) < _MOST_GENERATORS:
                self._generators[kind].add(_printable(name)[:200])
            case ["unread", path, number, count, checksum]:
                self._transcript.unread(
                    _printable(self._repro.place(path, int(number)))[-200:], int(count), int(checksum)
                )
            case ["warning", *parts] if len(self._transcript.warning_lines) < _MOST_TESTS:
                self._transcript.warning_lines.add("\t".join(parts))
            case ["exception", root, kind, path, line, *details] if len(details) == 3:
                # A child's first error is the cause, and its parent's mostly says only that the child failed.
                stands = self.failure and (self._failure_is_root or root != "1" or kind == "CalledProcessError")
                if not stands:
                    self.failure, self._failure_is_root = self._failure(kind, path, line, *details), root == "1"
            case ["test", name, "passed" | "skipped" | "unfinished" as outcome]:
                self._test(name, None if outcome == "passed" else Failure(outcome))
            case ["test", name, kind, path, line, *details] if len(details) == 3:
                self._test(name, self._failure(kind, path, line, *details))
            case ["memory", kilobytes]:
                self.memory = max(self.memory, min(int(kilobytes), 2**40) * 1024)
            case ["called", path, line] if self._calls < _MOST_CALLS:
                self._calls += 1
                self._executed[path].add(int(line))
            case ["through", *callers] if self._calls < _MOST_CALLS:
                for path, _, line in (caller.rpartition(":") for caller in set(callers)):
                    self._calls += int(line) not in self._reached[path]
                    self._reached[path][int(line)] += 1
            case ["started" | "finished" as stage]:
                self.finished = stage == "finished"
            case ["shm", path] if len(self.shared_memory_files) < _MOST_CALLS:
                self.shared_memory_files.add(path)
            case ["uncompiled", path] if len(self.uncompiled) < _MOST_CALLS and path.isprintable():
                self.uncompiled.add(path)
            case ["imported"]:
                self.imported_all = True
            case ["drew"]:
                self.drew = True
            case ["traced"]:
                self.is_traced_enough = True
            case ["gpu"]:
                self.used_gpu = True

    def _failure(self, kind: str, path: str, line: str, message: str, values: str, origin: str) -> Failure:
        frame = self._repro.place(path, int(line)) if path else ""
        return Failure(*map(_printable, (kind, message, frame, values, origin)))

    def _test(self, name: str, failure: Failure | None) -> None:
        """A test's first failure stands. Beyond the limit, only failures are kept."""
        name = _printable(name).removeprefix("__main__.")[:300]
        failed = failure is not None and failure.kind not in ("unfinished", "skipped")
        if name in self._tests:
            if self._tests[name] in (None, Failure("unfinished")):
                self._tests[name] = failure
        elif len(self._tests) < (2 * _MOST_TESTS if failed else _MOST_TESTS):
            self._tests[name] = failure

    def _metric(self, reading: Reading) -> None:
        if reading.source == "backward" or is_metric(reading.name):
            self._add(reading)
        elif reading.name == self._wanted:
            self._read_on_request = True
            self._add(reading)

    def finish(self) -> list[Figure]:
        """Read the last unfinished lines and the files that the trial wrote."""
        for stderr in (False, True):
            # Where a curve was cut, an unfinished line belongs to a step too many.
            line = self._partial[stderr]
            if not self.steps.cut or text.is_progress_bar(line.decode(errors="replace")):
                self._read_text(line, stderr)
        if self.steps.cut:
            # A parent or a pipe that was to pass the lines on has been killed too.
            self.curves.complete_printed(self.steps.printed, self._secrets.is_in)
        pictures = []
        # Several loggers may record one series; the first file to name it keeps it.
        owners: dict[str, Path] = {}
        for path, status in sorted(self._written(), key=lambda found: (found[1].st_mtime_ns, found[0])):
            if path.suffix.lower() in _PICTURE_SUFFIXES:
                if status.st_size <= _FIGURE_BYTES:
                    pictures.append(path)
            else:
                with path.open("rb") as stream:
                    for reading in self._read_file(path.name, status.st_size, stream):
                        if owners.setdefault(reading.name[:200], path) == path and len(owners) < 10_000:
                            self._metric(reading)
        if len(pictures) > _MOST_FIGURES:
            del pictures[_MOST_FIGURES // 2 : -_MOST_FIGURES // 2]
        return [figure for path in pictures if (figure := self._figure(path))]

    def _read_file(self, name: str, size: int, stream: BinaryIO) -> Iterable[Reading]:
        if not files.holds_results(name, size):
            return files.read_file(name, stream)
        # Of a run that was stopped, the file ends wherever a buffer happened to be full.
        return () if self.steps.cut else files.read_results(stream)

    def _written(self) -> Iterator[tuple[Path, os.stat_result]]:
        """Pictures and logs of metrics. Plain files only: a link would have the worker read what the repro may not."""
        work = self._folder / "work"
        for path, status in walk(self._folder):
            if status.st_mtime_ns == LAID_OUT_NS:
                continue
            is_wanted = path.suffix.lower() in (*_PICTURE_SUFFIXES, ".csv") or "tfevents" in path.name
            is_wanted = is_wanted or files.holds_results(path.name, status.st_size)
            if not is_wanted or not stat.S_ISREG(status.st_mode) or not os.access(path, os.R_OK):
                continue
            given = self._repro.files.get(str(path).removeprefix(f"{work}/"))
            changed = given is None or len(given) != status.st_size or given != path.read_bytes()
            if changed and not path.is_relative_to(self._folder / "home"):
                yield path, status

    def _figure(self, path: Path) -> Figure | None:
        content = path.read_bytes()
        kind = next((kind for magic, kind in _PICTURES.items() if content.startswith(magic)), None)
        name = _printable(str(path.relative_to(self._folder)).partition("/")[2] or path.name)
        return Figure(name[-200:], kind, content) if kind else None


def _has_no_number(lines: bytes) -> bool:
    """As `_MAY_HOLD_A_NUMBER` would say, but ten times as quickly on a long text."""
    plain = lines.translate(_LOWER_CASE_AND_ZEROS)
    return not any(sign in plain for sign in (b"0", b"nan", b"inf"))


def _printable(words: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in words)
