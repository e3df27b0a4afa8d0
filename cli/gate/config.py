"""The project that a check is run in, and its options under `[tool.bisector]` in pyproject.toml."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from bisector.errors import InputError
from bisector.repro import declared, source
from bisector.spec import Options, parse
from cli.gate.lock_files import may_hold_a_lock

_WHERE = "[tool.bisector] in pyproject.toml"
# As in the REST API. The flags' own spellings, such as `no-explain`, work too.
_OPPOSITES = {"explain": "no_explain", "shortcuts": "no_shortcuts"}
_PARAMETERS = {"repro": "source", "with": "requirements"}
# A project must not choose to be rewritten, or where the user's token is sent.
_ONLY_TYPED = ("fix", "server", "dry_run", "as_json", "fresh")
# These are put into another form before they become options.
_READ_LATER = ("env", "data", "repository")


def _table(folder: Path) -> Any:
    path = folder / "pyproject.toml"
    text = source.decode(path.read_bytes(), path.name) if path.is_file() else ""
    return declared.toml(text, path.name).get("tool", {}).get("bisector")


def project_folder(start: Path, root: Path) -> Path:
    """The nearest with options or else the nearest with a lock, as far up as the repository's root."""
    folders = [folder for folder in (start, *start.parents) if folder.is_relative_to(root)]
    with_options = (folder for folder in folders if _table(folder) is not None)
    return next(with_options, None) or next(filter(may_hold_a_lock, folders), start)


def configured(folder: Path, types: Mapping[str, Any]) -> dict[str, Any]:
    """By the names of the command's parameters, whose `types` are given."""
    if not isinstance(table := _table(folder) or {}, dict):
        raise InputError(f"{_WHERE} has to be a table.")
    keys = {name: name for name in types if name not in (*_ONLY_TYPED, *_PARAMETERS.values())}
    keys |= _PARAMETERS | _OPPOSITES
    values: dict[str, Any] = {}
    for key, value in table.items():
        if (name := keys.get(spelled := key.replace("-", "_"))) is None:
            raise InputError(f"{_WHERE} has no key `{key}`. {_instead(spelled, keys)}")
        if name in values:
            raise InputError(f"{_WHERE} has `{key}` twice, in two spellings. Leave one out.")
        value = _checked(key, _as_typed(name, value, types[name]), types[name])
        values[name] = not value if spelled in _OPPOSITES else value
    try:
        parse(
            Options,
            {name: value for name, value in values.items() if name in Options.model_fields and name not in _READ_LATER},
        )
    except InputError as error:
        raise InputError(f"{_WHERE}: {error}") from None
    return values


def _instead(key: str, keys: Mapping[str, str]) -> str:
    if key in (*_ONLY_TYPED, "json"):
        return f"Pass --{key.replace('_', '-')} on the command line."
    if key in ("good", "bad"):
        return "The ends of a check are the lock at `base` and the one in the working tree."
    close = difflib.get_close_matches(key, keys, n=1)
    return f"Did you mean `{close[0].replace('_', '-')}`?" if close else "`bisector check --help` lists the options."


def _as_typed(name: str, value: Any, kind: Any) -> Any:
    """TOML's natural forms, as the command line would give them."""
    if name == "env" and isinstance(value, dict):
        return [f"{key}={str(one).lower() if isinstance(one, bool) else one}" for key, one in value.items()]
    if name == "stop_after" and type(value) is int:
        return str(value)
    return [value] if "list[" in str(kind) and not isinstance(value, list) else value


def _checked(key: str, value: Any, kind: Any) -> Any:
    try:
        return TypeAdapter(kind).validate_python(value, strict=True)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].replace("Input should be a valid", "it takes a TOML")
        hint = " Put it in quotes." if problem.endswith("string") and not isinstance(value, list | dict) else ""
        raise InputError(f"{_WHERE}: `{key}` cannot be {value!r}: {problem}.{hint}") from None
