"""Records to and from the JSON text that is stored. Text, since JSON columns refuse NaN and NUL."""

import dataclasses
import hashlib
import json
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter

T = TypeVar("T")


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True)
    if isinstance(value, datetime):
        return value.isoformat()
    return {name: getattr(value, name) for name in _field_names(value.__class__)}


@cache
def _field_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def encode(value: object) -> str:
    return json.dumps(value, default=_plain, separators=(",", ":"))


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def decode(kind: type[T], text: str) -> T:
    value: T = _adapter(kind).validate_python(json.loads(text))  # type: ignore[arg-type]
    return value


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=_plain, sort_keys=True).encode()).hexdigest()[:32]
