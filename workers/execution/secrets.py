"""Keeping the values of --env out of all that is stored of a trial."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import quote

T = TypeVar("T")

# Masking these would garble the log and hide nothing.
_NO_SECRET = re.compile(r".{0,3}|[\d.]{0,7}|true|false|none", re.I | re.S)


class Secrets:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._names = {
            spelling: name
            for name, value in variables.items()
            for part in (value, *value.splitlines())
            if not _NO_SECRET.fullmatch(part)
            for spelling in (part, repr(part)[1:-1], quote(part, safe=""))
        }
        self._pattern = re.compile("|".join(map(re.escape, sorted(self._names, key=len, reverse=True))))
        self._long = [spelling.lower() for spelling in self._names if len(spelling) >= 8]
        self.may_be_in_names = bool(self._long)

    def masked(self, value: T) -> T:
        """A text, or a record of texts, with `$NAME` for each value."""
        return self._masked(value) if self._names else value

    def _masked(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._pattern.sub(lambda found: f"${self._names[found[0]]}", value)
        if isinstance(value, bytes):
            return self._masked(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        if isinstance(value, tuple):
            return tuple(map(self._masked, value))
        if isinstance(value, dict):
            return {self._masked(key): self._masked(item) for key, item in value.items()}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return dataclasses.replace(value, **{key: self._masked(item) for key, item in vars(value).items()})
        return value

    def is_in(self, name: str) -> bool:
        """Whether a series got its name from a value that is too long to be a mere word such as `train`."""
        return any(spelling in name for spelling in self._long)
