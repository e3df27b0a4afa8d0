"""The indexes that the user has given uv, ranked as `uv pip` ranks them."""

import os
import re
import tomllib
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

import platformdirs

from bisector.errors import InputError

Table = dict[str, Any]


def index_in_variables() -> str | None:
    """UV_DEFAULT_INDEX is URL, NAME=URL, or the NAME of an index in a file."""
    given = os.environ.get("UV_DEFAULT_INDEX", "")
    if named := re.fullmatch(r"([\w.-]+)=(.+)", given):
        return _address({"name": named[1], "url": named[2]})
    if re.fullmatch(r"[\w.-]+", given):
        return next((_address(index) for index in _indexes(_tables()) if index.get("name") == given), given)
    return given or os.environ.get("UV_INDEX_URL")


def index_in_files() -> str | None:
    """uv merges its files first, so the kind of a setting counts for more than the file that it is in."""
    tables = _tables()
    given = [_address(index) for index in _indexes(tables) if index.get("default")]
    given += [table.get("index-url", "") for table in (*_pip_tables(tables), *tables)]
    return next(filter(None, given), None)


def extra_indexes_in_files() -> list[str]:
    tables = _tables()
    found = [index["url"] for index in _indexes(tables) if not index.get("default")]
    return found + [url for table in (*_pip_tables(tables), *tables) for url in table.get("extra-index-url", ())]


def system_folders() -> list[Path]:
    return [Path(folder) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)]


def _address(index: Table) -> str:
    """uv takes the login of a named index from two variables."""
    url: str = index["url"]
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.get("name", "")).upper()
    user, password = (quote(os.environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD"))
    return re.sub(r"://([^/]*@)?", f"://{user}:{password}@", url, count=1) if user or password else url


def _pip_tables(tables: list[Table]) -> list[Table]:
    return [table.get("pip", {}) for table in tables]


def _indexes(tables: list[Table]) -> list[Table]:
    """Of two with one name, the first counts."""
    found: dict[object, Table] = {}
    for table in tables:
        for index in table.get("index", ()):
            if "url" in index:
                found.setdefault(index.get("name") or len(found), index)
    return list(found.values())


def _tables() -> list[Table]:
    """The project's, the user's and the system's."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [_read(Path(chosen))]
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes"):
        return []
    system = [folder / "uv/uv.toml" for folder in (*system_folders(), Path("/etc"))]
    paths = [platformdirs.user_config_path() / "uv/uv.toml", *list(filter(os.path.isfile, system))[:1]]
    return [_project_table(), *map(_read, paths)]


def _project_table() -> Table:
    start = _workspace_root(Path.cwd())
    for folder in (start, *start.parents):
        if os.path.isfile(folder / "uv.toml"):
            return _read(folder / "uv.toml")
        if (table := _tool_table(folder)) is not None:
            return table
    return {}


def _workspace_root(here: Path) -> Path:
    """A project that is no member of a workspace is its own root. Outside any project, it is `here`."""
    projects = [folder for folder in (here, *here.parents) if os.path.isfile(folder / "pyproject.toml")]
    if not projects:
        return here
    own = _tool_table(projects[0]) or {}
    if own.get("managed") is False:
        return here
    if len(projects) == 1 or "workspace" in own:
        return projects[0]
    workspace = (_tool_table(projects[1]) or {}).get("workspace", {})
    member = projects[0].relative_to(projects[1])

    def is_among(kind: str) -> bool:
        return any(_matches(member, pattern) for pattern in workspace.get(kind, ()))

    return projects[1] if is_among("members") and not is_among("exclude") else projects[0]


def _matches(member: PurePath, pattern: str) -> bool:
    # Only ** reaches across folders.
    is_as_deep = "**" in pattern or len(PurePath(pattern).parts) == len(member.parts)
    return is_as_deep and fnmatch(str(member), str(PurePath(pattern)).replace("**/", "*"))


def _tool_table(folder: Path) -> Table | None:
    table: Table | None = _read(folder / "pyproject.toml", if_it_holds="[tool.uv").get("tool", {}).get("uv")
    return table


def _read(path: Path, if_it_holds: str = "") -> Table:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        return tomllib.loads(text) if if_it_holds in text else {}
    except OSError:
        return {}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} may name your index, but is not TOML: {error}. Mend it.") from None
