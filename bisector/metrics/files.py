"""Scalars in the files that loggers write: TensorBoard event files and CSV logs."""

import csv
import io
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

from bisector.spec import metric_name

_MOST_RECORD_BYTES = 1 << 16


def read_file(name: str, stream: BinaryIO) -> Iterator[tuple[str, float]]:
    """A file that was cut short gives the values before the cut."""
    try:
        if "tfevents" in name:
            yield from _events(stream)
        elif re.search(r"(metrics|log|history)[^/]*\.csv$", name):
            yield from _table(stream)
    except (struct.error, IndexError, csv.Error):
        return


def _table(stream: BinaryIO) -> Iterator[tuple[str, float]]:
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace", newline="")
    for row in csv.DictReader(iter(lambda: text.readline(_MOST_RECORD_BYTES), "")):
        for column, cell in row.items():
            try:
                yield metric_name(column), float(cell)
            except (ValueError, TypeError, AttributeError):
                continue


# TensorBoard's own reader brings gRPC and protobuf; scalars need only these few fields of event.proto.
def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """(number, content) of each field of a protobuf message. A varint's content is its low byte."""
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
            yield number, bytes([varint() & 0xFF])
            continue
        size = varint() if kind == 2 else 8 if kind == 1 else 4
        position += size
        yield number, data[position - size : position]


def _events(stream: BinaryIO) -> Iterator[tuple[str, float]]:
    # A record: length, checksum, Event, checksum.
    while header := stream.read(12):
        (length,) = struct.unpack("<Q4x", header)
        if length > _MOST_RECORD_BYTES:
            stream.seek(min(length, 1 << 40) + 4, io.SEEK_CUR)
            continue
        summary = dict(_fields(stream.read(length + 4)[:length])).get(5, b"")
        for _, entry in _fields(summary):
            fields = dict(_fields(entry))
            tensor = dict(_fields(fields.get(8, b"")))
            is_float = tensor.get(1) in (b"\x01", b"\x02")
            raw = fields.get(2) or (is_float and (tensor.get(4) or tensor.get(5) or tensor.get(6)))
            if raw and len(raw) == (8 if tensor.get(1) == b"\x02" else 4):
                tag = fields.get(1, b"").decode(errors="replace")
                yield metric_name(tag), struct.unpack("<f" if len(raw) == 4 else "<d", raw)[0]
