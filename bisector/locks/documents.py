"""The locks that are TOML. Each reader gets the parsed document and its packages with their lines."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from packaging.pylock import Package, Pylock, PylockValidationError
from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.locks import markers
from bisector.locks.collector import Collector
from bisector.locks.lock import Reason
from bisector.locks.markers import EVERYWHERE, NOWHERE, Targets

Table = dict[str, Any]
Packages = list[tuple[int, Table]]
_PDM_SOURCES = ("git", "hg", "svn", "bzr", "path", "url")


def read_pylock(document: Table, packages: Packages, found: Collector) -> None:
    found.require_python(document.get("requires-python", ""))
    for found.line, table in packages:
        package = _pylock_package(document, table)
        if source := package.vcs or package.directory or package.archive:
            parts = ("url", "path", "commit_id", "subdirectory")
            hashes = package.archive.hashes.values() if package.archive else ()
            if source.path != ".":
                found.skip_source(package.name, *(getattr(source, part, None) for part in parts), *hashes)
        elif package.version is None:
            found.skip(package.name, Reason.NOT_EXACT, package.name)
        else:
            marker = str(package.marker or "")
            targets = markers.holding(markers.without_choices(marker))
            chosen = markers.holding(markers.without_choices(marker, document.get("default-groups", [])))
            found.add(package.name, str(package.version), targets, optional=not chosen)


def _pylock_package(document: Table, table: Table) -> Package:
    """Validated alone, so that an error has a line. Only versions are used, so a lock with no files will do."""
    table = table | {"name": canonicalize_name(table["name"])}
    if table.keys().isdisjoint(("vcs", "directory", "archive", "sdist", "wheels")):
        table["sdist"] = {"path": f"{table['name']}-{table.get('version', 0)}.tar.gz", "hashes": {"none": ""}}
    alone = {"lock-version": "1.0", "created-by": ""} | document | {"packages": [table]}
    try:
        return Pylock.from_dict(alone).packages[0]
    except PylockValidationError as error:
        raise ValueError(error.message) from None


def read_pdm(document: Table, packages: Packages, found: Collector) -> None:
    ranges = {target.get("requires_python", "") for target in document["metadata"].get("targets", [])}
    found.require_python(min(ranges) if len(ranges) == 1 else "")
    for found.line, package in sorted(packages, key=lambda numbered: not _is_default(numbered[1])):
        if package.keys() & _PDM_SOURCES:
            found.skip_source(
                package["name"], *(package.get(key) for key in (*_PDM_SOURCES, "revision")), *_hashes(package, "files")
            )
        else:
            targets = markers.holding(markers.without_choices(package.get("marker", "")))
            found.add(package["name"], package["version"], targets, optional=not _is_default(package))


def _is_default(package: Table) -> bool:
    return "default" in package.get("groups", ["default"])


def read_uv(document: Table, packages: Packages, found: Collector) -> None:
    """uv puts markers on the edges of its graph, so a package is for the targets on which some path leads to it."""
    found.require_python(document.get("requires-python", ""))
    graph = _Graph(packages, found)
    members = graph.members
    # A script's lock has no project, only the requirements of its manifest.
    plain = [{"name": each["name"]} for each in (*members, *document.get("manifest", {}).get("requirements", []))]
    chosen = [
        edge
        for member in members
        for table in ("optional-dependencies", "dev-dependencies")
        for edges in member.get(table, {}).values()
        for edge in edges
    ]
    required, wanted = graph.reach(plain), graph.reach(plain + chosen)
    for found.line, package in sorted(packages, key=lambda numbered: not required[numbered[0]]):
        if "registry" in package["source"]:
            targets = wanted[found.line] if plain else graph.fork(package)
            found.add(package["name"], package["version"], targets, optional=bool(plain) and not required[found.line])
        elif "." not in package["source"].values():
            found.skip_source(package["name"], *package["source"].values(), *_hashes(package, "sdist", "wheels"))


def _hashes(package: Table, *keys: str) -> list[str]:
    """An address may give another file today than it did."""
    listed = (package.get(key, []) for key in keys)
    return [file.get("hash", "") for files in listed for file in (files if isinstance(files, list) else [files])]


class _Graph:
    def __init__(self, packages: Packages, found: Collector) -> None:
        self._found = found
        self.members: list[Table] = []
        self._by_name: defaultdict[str, Packages] = defaultdict(list)
        for found.line, package in packages:
            if package["source"].keys() & {"editable", "virtual"}:
                self.members.append(package)
            self._by_name[canonicalize_name(package["name"])].append((found.line, package))

    def fork(self, package: Table) -> Targets:
        return NOWHERE.union(*map(markers.holding, package.get("resolution-markers", [""])))

    def reach(self, roots: Iterable[Table]) -> defaultdict[int, Targets]:
        """By the line of each package."""
        reached: defaultdict[tuple[int, str], Targets] = defaultdict(frozenset)
        pending = [(edge, EVERYWHERE) for edge in roots]
        while pending:
            edge, targets = pending.pop()
            targets &= markers.holding(markers.without_choices(edge.get("marker", "")))
            for line, package in self._by_name[canonicalize_name(edge["name"])]:
                if any(edge[key] != package.get(key) for key in ("version", "source") if key in edge):
                    continue
                self._found.line = line
                for extra in ("", *edge.get("extra", [])):
                    if new := (targets & self.fork(package)) - reached[line, extra]:
                        reached[line, extra] |= new
                        optional = package.get("optional-dependencies", {})
                        edges = optional.get(extra, []) if extra else package.get("dependencies", [])
                        pending += [(onward, new) for onward in edges]
        return defaultdict(frozenset, {line: targets for (line, extra), targets in reached.items() if not extra})


def read_poetry(document: Table, packages: Packages, found: Collector) -> None:
    if "metadata" not in document:
        found.line = packages[-1][0]
        raise ValueError("it ends before its [metadata] table, so it was cut short")
    found.require_python(markers.from_poetry(document["metadata"].get("python-versions", "")))
    needed = _needed_by_others(packages, found)
    entries = []
    for found.line, package in packages:
        if (source := package.get("source", {})).get("type") in ("git", "directory", "file", "url"):
            revision = source.get("resolved_reference") or source.get("reference")
            found.skip_source(package["name"], source.get("url"), revision, *_hashes(package, "files"))
            continue
        if "groups" in package:
            stated = package.get("markers", "")
            by_group = [stated.get(group, "") if isinstance(stated, dict) else stated for group in package["groups"]]
            targets = NOWHERE.union(*(markers.holding(markers.without_choices(marker)) for marker in by_group))
        else:
            # Before Poetry 2 only the edges had markers, and the project's own edges were not in the lock.
            supported = markers.from_poetry(package.get("python-versions", ""))
            targets = markers.allowing(supported)
            if not needed.get(canonicalize_name(package["name"]), True):
                targets = NOWHERE
        is_main = "main" in package.get("groups", [package.get("category", "main")])
        optional = package.get("optional", False) or not is_main
        entries.append((Version(package["version"]), found.line, package["name"], targets, optional))
    for version, found.line, name, targets, optional in sorted(entries, reverse=True):
        found.add(name, str(version), targets, optional=optional)


def _needed_by_others(packages: Packages, found: Collector) -> dict[str, bool]:
    """For each package that another depends on, whether any does so on Linux."""
    needed: dict[str, bool] = {}
    for found.line, package in packages:
        for name, edges in package.get("dependencies", {}).items():
            for edge in edges if isinstance(edges, list) else [edges]:
                marker = edge.get("markers", "") if isinstance(edge, dict) else ""
                name = canonicalize_name(name)
                needed[name] = needed.get(name, False) or bool(markers.holding(markers.without_choices(marker)))
    return needed
