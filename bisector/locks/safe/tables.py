"""Changing the locks that are TOML."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import tomlkit
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from bisector.locks.lock import Format
from bisector.locks.reading import FENCE, PACKAGE_TABLE, TOML_LINE
from bisector.locks.safe import lines as line_formats
from bisector.locks.safe.change import Change, File

# tomlkit's tables and arrays, which keep their layout.
Table = Any
_FILE_KEYS = ("sdist", "wheels", "files")
_TOOLS = {Format.UV: "uv", Format.POETRY: "Poetry", Format.PDM: "PDM"}
# What a new entry needs besides its name, version and files.
_NEW_ENTRY: dict[Format, dict[str, object]] = {
    Format.POETRY: {"description": "", "optional": False, "python-versions": "*", "groups": ["main"]},
    Format.PDM: {"groups": ["default"]},
}


def rewritten(text: str, kind: Format, changes: Sequence[Change]) -> str:
    lines = line_formats.split(text)
    start = next(number for number, line in enumerate(lines) if TOML_LINE.match(line.lstrip("\ufeff")))
    end = next((number for number in range(start, len(lines)) if FENCE.match(lines[number])), len(lines))
    document: Table = tomlkit.parse("".join(lines[start:end]).lstrip("\ufeff"))
    packages = document["packages" if kind is Format.PYLOCK else "package"]
    starts = [number for number, line in enumerate(lines, start=1) if PACKAGE_TABLE.match(line)]
    tables = dict(zip(starts, packages, strict=True))
    model: Table = next((table for table in packages if any(key in table for key in _FILE_KEYS)), {})
    for change in changes:
        for table in (tables[entry.line] for entry in change.entries):
            if kind is Format.UV:
                _change_edges(packages, table, change)
            if change.version:
                _change_entry(document, kind, table, change)
            else:
                del packages[next(number for number, other in enumerate(packages) if other is table)]
        if not change.entries:
            _add_entry(packages, kind, change, model)
        if kind in _TOOLS and not (change.entries and change.version):
            verb = "removed" if change.entries else "added"
            change.caveats.append(f"{change.name} is {verb}, so {_TOOLS[kind]} has to lock again with these pins.")
    return "".join(lines[:start]) + tomlkit.dumps(document) + "".join(lines[end:])


def _change_entry(document: Table, kind: Format, table: Table, change: Change) -> None:
    old, table["version"] = table["version"], str(change.version)
    if any(table.get(key) for key in _FILE_KEYS):
        written = _files(kind, change, table)
        for key in _FILE_KEYS:
            # Other tools write a table for each file, which cannot be replaced in place.
            if key in table and (key not in written or not _is_inline(table.item(key))):
                del table[key]
            if key in written:
                table[key] = written[key]
    # Until 2022, Poetry and PDM listed all files at the end.
    listed = document.get("metadata", {}).get("files", {})
    for key in [key for key in listed if key.lower() in (table["name"].lower(), f"{table['name']} {old}".lower())]:
        files = _files(kind, change, {"files": listed.pop(key) if " " in key else listed[key]})["files"]
        listed[key.replace(f" {old}", f" {change.version}")] = files


def _is_inline(item: object) -> bool:
    return isinstance(item, tomlkit.items.Array | tomlkit.items.InlineTable)


def _add_entry(packages: Table, kind: Format, change: Change, model: Table) -> None:
    table = tomlkit.table()
    table.update({"name": change.name, "version": str(change.version), **_NEW_ENTRY.get(kind, {})})
    if kind is Format.UV:
        table["source"] = next(other["source"] for other in packages if "registry" in other["source"])
        # uv installs only what a path from the project leads to.
        for root in [other for other in packages if other["source"].keys() & {"editable", "virtual"}][:1]:
            root.setdefault("dependencies", []).append(_value(f'{{ name = "{change.name}" }}'))
    if model:
        table.update(_files(kind, change, model))
    packages.append(table.add(tomlkit.nl()))


def _change_edges(packages: Table, table: Table, change: Change) -> None:
    """In uv's graph, an edge names a version if the lock has two. A member also records what it asks for."""
    for package in packages:
        groups = [package.get(key, {}).values() for key in ("optional-dependencies", "dev-dependencies")]
        for edges in (package.get("dependencies", []), *groups[0], *groups[1]):
            for number, edge in reversed(list(enumerate(edges))):
                if not _is_for(edge, change) or edge.get("version", table["version"]) != table["version"]:
                    continue
                if change.version is None:
                    del edges[number]
                elif "version" in edge:
                    edge["version"] = str(change.version)
        metadata = package.get("metadata", {})
        for lines in (metadata.get("requires-dist", []), *metadata.get("requires-dev", {}).values()):
            for specifier in (SpecifierSet(line.get("specifier", "")) for line in lines if _is_for(line, change)):
                if change.version and table["version"] in specifier and change.version not in specifier:
                    asked = f"{package['name']} asks for {change.name}{specifier}"
                    change.caveats.append(f"{asked}, so uv will undo this until its pyproject.toml is changed.")


def _is_for(edge: Table, change: Change) -> bool:
    return canonicalize_name(edge["name"]) == change.name


def _files(kind: Format, change: Change, model: Table) -> dict[str, Any]:
    """The keys that list a release's files, written as those of the `model` entry are."""
    old = [*model.get("wheels", []), *model.get("files", []), *([model["sdist"]] if "sdist" in model else [])]
    old_url = next((str(file["url"]) for file in old if "url" in file), "")
    files = sorted(change.files(), key=lambda file: file.name)
    written = {file: _file(kind, file, old_url and _address(file, old_url, change)) for file in files}
    if kind in (Format.POETRY, Format.PDM):
        return {"files": _array(list(written.values()))}
    wheels = [text for file, text in written.items() if file.name.endswith(".whl")]
    sdists = [text for file, text in written.items() if not file.name.endswith(".whl")]
    return ({"sdist": _value(sdists[0])} if sdists else {}) | ({"wheels": _array(wheels)} if wheels else {})


def _address(file: File, old_url: str, change: Change) -> str:
    """On the lock's own index. Mirrors of the public one differ from it only before /packages/."""
    root, middle, _ = old_url.rpartition("/packages/")
    if middle and middle in file.url:
        return root + middle + file.url.rpartition(middle)[2]
    if urlsplit(file.url).netloc != urlsplit(old_url).netloc:
        change.caveats.append(f"The files of {change.name} are those of Bisector's index, which is not the lock's.")
    return file.url


def _file(kind: Format, file: File, url: str) -> str:
    if kind in (Format.POETRY, Format.PDM):
        place = f"url = {json.dumps(url)}" if url else f"file = {json.dumps(file.name)}"
        return f'{{{place}, hash = "sha256:{file.sha256}"}}'
    place, size = f"url = {json.dumps(url or file.url)}", f", size = {file.size}" if file.size else ""
    if kind is Format.UV:
        return f'{{ {place}, hash = "sha256:{file.sha256}"{size} }}'
    return f'{{ {place}{size}, hashes = {{ sha256 = "{file.sha256}" }} }}'


def _array(items: Sequence[str]) -> Any:
    return _value("[\n" + "".join(f"    {item},\n" for item in items) + "]")


def _value(text: str) -> Any:
    return tomlkit.parse(f"value = {text}\n").item("value")
