"""Scalars in the files that a repro writes: TensorBoard event files, CSV logs, and its results as JSON or text."""

import contextlib
import csv
import io
import json
import math
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

from bisector.metrics.names import better_by_name
from bisector.metrics.repeated_lines import LineReader
from bisector.metrics.text import Reading, json_number, may_be_json, plain
from bisector.spec import metric_name

_MOST_RECORD_BYTES = 1 << 16
_MOST_RESULT_BYTES = 10**7
_RESULTS = re.compile(
    r"(?<![a-z])(?:(?:metric|result|score|history|log)s?(?![a-z]).*\.(?:jsonl?|txt|log)"
    r"|eval\w*\.json|(?:train|eval|test|run|experiment).*\.log)$"
)


def holds_results(name: str, size: int) -> bool:
    """By its name, since a repro also writes data, settings and the debug logs of its libraries."""
    return size <= _MOST_RESULT_BYTES and bool(_RESULTS.search(name.lower()))


def read_results(stream: BinaryIO) -> Iterator[Reading]:
    """All numbers of JSON. Of other text only losses and scores, since libraries write to a log too."""
    text = stream.read(_MOST_RESULT_BYTES).decode("utf-8-sig", "replace")
    try:
        readings = _json_values(json.loads(text, parse_int=float))
    except (ValueError, RecursionError):
        readings = _logged_values(text)
    return (one._replace(source="file", label="") for one in readings if one.name)


def _json_values(document: object) -> Iterator[Reading]:
    """A list is a curve."""
    left = [("", document)]
    while left:
        name, data = left.pop()
        if isinstance(data, dict):
            left += [(f"{name}/{key}" if name else key, value) for key, value in reversed(data.items())]
        elif isinstance(data, list):
            left += [(name, value) for value in reversed(data)]
        elif (number := json_number(data)) is not None:
            yield Reading(metric_name(name), number)


def _logged_values(text: str) -> Iterator[Reading]:
    reader = LineReader(None, stderr=False)
    for line in text.splitlines():
        readings = reader.read(plain(line[:_MOST_RECORD_BYTES]))
        yield from (one for one in readings if may_be_json(line) or better_by_name(one.name))


def read_file(name: str, stream: BinaryIO) -> Iterator[Reading]:
    """A file that was cut short gives the values before the cut."""
    try:
        if "tfevents" in name:
            yield from _events(stream)
        elif re.search(r"(metrics|log|history)[^/]*\.csv$", name):
            yield from _table(stream)
    except (struct.error, IndexError, csv.Error):
        return


def _table(stream: BinaryIO) -> Iterator[Reading]:
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace", newline="")
    lines = iter(lambda: text.readline(_MOST_RECORD_BYTES), "")
    header = next(filter(str.strip, lines), "")
    separator = max(",;\t|", key=header.count)
    columns = [metric_name(column) for column in next(csv.reader([header], delimiter=separator), ())]
    for row in csv.DictReader(lines, columns, delimiter=separator):
        values = {}
        for column in columns:
            with contextlib.suppress(ValueError):
                # Where the comma does not separate, it is the decimal mark.
                values[column] = float((row[column] or "").replace(",", "."))
        step = next(
            (int(values[name]) for name in ("step", "epoch") if math.isfinite(values.get(name, math.nan))), None
        )
        yield from (Reading(name, value, step, source="file") for name, value in values.items())


# TensorBoard's own reader brings gRPC and protobuf; scalars need only these few fields of event.proto.
def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """(number, content) of each field of a protobuf message. A varint's content is little-endian."""
    position = 0

    def varint() -> int:
        nonlocal position
        value = shift = 0
        while True:
            position += 1
            value |= (data[position - 1] & 0x7F) << shift
            if data[position - 1] < 0x80:
                return value
            shift += 7

    while position < len(data):
        number, kind = divmod(varint(), 8)
        if kind == 0:
            value = varint()
            yield number, value.to_bytes(value.bit_length() // 8 + 1, "little")
            continue
        size = varint() if kind == 2 else 8 if kind == 1 else 4
        position += size
        yield number, data[position - size : position]


def _events(stream: BinaryIO) -> Iterator[Reading]:
    # A record: length, checksum, Event, checksum.
    while header := stream.read(12):
        (length,) = struct.unpack("<Q4x", header)
        if length > _MOST_RECORD_BYTES:
            stream.seek(min(length, 1 << 40) + 4, io.SEEK_CUR)
            continue
        event = dict(_fields(stream.read(length + 4)[:length]))
        step = int.from_bytes(event.get(2, b"")[:7], "little")
        for _, entry in _fields(event.get(5, b"")):
            fields = dict(_fields(entry))
            tensor = dict(_fields(fields.get(8, b"")))
            is_float = tensor.get(1) in (b"\x01", b"\x02")
            raw = fields.get(2) or (is_float and (tensor.get(4) or tensor.get(5) or tensor.get(6)))
            if raw and len(raw) == (8 if tensor.get(1) == b"\x02" else 4):
                tag = fields.get(1, b"").decode(errors="replace")
                yield Reading(
                    metric_name(tag), struct.unpack("<f" if len(raw) == 4 else "<d", raw)[0], step, source="file"
                )
