"""Changing a Pipfile.lock."""

import json
import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from bisector.locks.pipfile import Member, members, sections
from bisector.locks.safe.change import Change


def rewritten(text: str, changes: Sequence[Change]) -> str:
    edits = {entry.line: change for change in changes for entry in change.entries}
    packages = [member for section in sections(text) for member in members(text, section.value_start)]
    # From the end, so that the places of the others hold.
    for member in sorted(packages, key=lambda member: -member.start):
        change = edits.get(text.count("\n", 0, member.start) + 1)
        if change and change.name == canonicalize_name(member.key):
            text = _changed(text, member, change) if change.version else _without(text, member)
    for change in (change for change in changes if not change.entries):
        default = sections(text)[0]
        entry = {change.name: {"hashes": change.hashes(), "version": f"=={change.version}"}}
        written = json.dumps(entry, indent=4)[1:-2].replace("\n", "\n    ") + ("," if default.value else "")
        text = text[: default.value_start + 1] + written + text[default.value_start + 1 :]
    return text


def _changed(text: str, package: Member, change: Change) -> str:
    for field in reversed(list(members(text, package.value_start))):
        value = text[field.value_start : field.end]
        if field.key == "version":
            value = f'"=={change.version}"'
        elif field.key == "hashes" and (spaces := re.fullmatch(r'(?s)\[(\s*)".*"(\s*)\]', value)):
            value = "[" + ",".join(f'{spaces[1]}"{each}"' for each in change.hashes()) + f"{spaces[2]}]"
        text = text[: field.value_start] + value + text[field.end :]
    return text


def _without(text: str, package: Member) -> str:
    before, after = text[: package.start].rstrip(), text[package.end :]
    if after.lstrip().startswith(","):
        return before + after.lstrip()[1:]
    return before.removesuffix(",") + after
