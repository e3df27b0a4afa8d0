"""A stored question as options, and as a command. Whatever offers to ask again builds on these, so none is dropped."""

import shlex
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from packaging.requirements import Requirement

from bisector.spec import LOCK_TEXTS, Options, Spec
from bisector.verdict import Since


def stored_options(spec: Spec) -> dict[str, Any]:
    """By their names in the REST API, without those at their default. A `git:` end is the ref that was asked."""
    values = spec.model_dump(
        by_alias=True, include=set(Options.model_fields) - {"fresh", "gate"}, exclude_defaults=True
    )
    if spec.locks:
        return {name: value for name, value in values.items() if name not in ("package", "good", "bad", "dependencies")}
    if spec.asked_ends:
        values |= {role: end for role, end in zip(("good", "bad"), spec.asked_ends, strict=True) if end}
    return values | {"dependencies": spec.dependencies}


def changes_for_the_fix(spec: Spec, package: str, since: Since) -> dict[str, Any]:
    """What turns the question into the search for the fix in `package`. None restores an option's default."""
    changes: dict[str, Any] = {"package": package, "good": since.at, "bad": since.last_bad} | dict.fromkeys(LOCK_TEXTS)
    if package != spec.package:
        others = [line for line in spec.requirements if Requirement(line).name != package]
        changes |= {"with": others} if spec.locks else {"with": [*others, spec.package], "repository": None}
    return changes


def command(spec: Spec, repro_name: str, changes: Mapping[str, Any]) -> str:
    values = {name: value for name, value in (stored_options(spec) | dict(changes)).items() if value is not None}
    words = ["bisector", "run", *(spec.typed_repro or [repro_name])]
    for name, value in values.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
            continue
        # Of `env` this takes the names alone. The values may be secrets, and the shell has them.
        for each in value if isinstance(value, tuple | list | dict) else [value]:
            words += [f"--{flag}", _data(each) if name == "data" else str(each)]
    return shlex.join(words)


def _data(entry: str) -> str:
    """A terminal's data is stored as NAME=PATH. The name has to be given only if it is not the path's own."""
    name, _, path = entry.partition("=")
    return path if path and PurePath(path).name == name else entry
