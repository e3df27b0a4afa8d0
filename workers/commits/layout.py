"""Where a wheel's files lie in its repository's tree, learned by comparing the two; and a commit's files as installed.

Nothing is run, and no build configuration is read: projects compute that in too many ways.
"""

import hashlib
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from bisector.commits import Layout, Place, short
from workers.commits.repository import Repository, Tree
from workers.execution.task import UntestableError

Files = Mapping[str, bytes]
_INIT = "__init__.py"
# Folders whose content only looks like the package.
_ASIDE = {"test", "tests", "testing", "doc", "docs", "example", "examples", "benchmarks", "build", "third_party"}
_VERSION_FILE = re.compile(r"(^|/)_*(version|about)_*\.\w+$", re.I)
# A build may stamp a few lines, whatever the size of the package.
_STAMPED_LINES = 10
_LEAST_REPRODUCED = 0.9


@dataclass(frozen=True)
class Fit:
    """How well a commit reproduces a wheel: of the `lines` of its Python, `missed` are not the commit's."""

    layout: Layout
    lines: int
    missed: int

    @property
    def is_proven(self) -> bool:
        return bool(self.layout.places) and self.missed <= max(_STAMPED_LINES, (1 - _LEAST_REPRODUCED) * self.lines)


def learn(wheel: Files, repository: Repository, commit: str) -> Fit:
    tree = _regular(repository.tree(commit))
    modules = {path: _blob_hash(content, commit) for path, content in wheel.items() if path.endswith(".py")}
    by_name = defaultdict(list)
    for path in tree:
        by_name[posixpath.basename(path)].append(path)
    places: list[Place] = []
    for installed in sorted(
        {part for path in modules for part in _upper_levels(path)}, key=lambda p: (p.count("/"), p)
    ):
        own = {path: sha for path, sha in modules.items() if _is_within(path, installed)}
        covered = _origins(places, tree).keys() & own.keys() if "/" in installed else set()
        # A part of a package may be copied in from elsewhere in the tree.
        if 2 * len(covered) < len(own) and (found := _best_match(installed, own, tree, by_name)):
            places.append(Place(installed, found))

    ours = _installed(repository, commit, places, tree)
    generated = [
        path for path in wheel if path not in ours or (ours[path] != wheel[path] and _VERSION_FILE.search(path))
    ]
    lines = missed = 0
    for path in modules.keys() - generated:
        theirs = Counter(wheel[path].splitlines())
        lines += theirs.total()
        missed += (theirs - Counter(ours[path].splitlines())).total()
    return Fit(Layout(tuple(places), tuple(sorted(generated))), lines, missed)


def files_of(layout: Layout, repository: Repository, commit: str) -> dict[str, bytes]:
    """What a wheel of the commit would hold, less what its build generates."""
    tree = _regular(repository.tree(commit))
    if not (places := places_in(layout, tree)):
        raise UntestableError(f"the package's folder was not found in commit {short(commit)}")
    files = _installed(repository, commit, places, tree)
    if lacking := [path for path in _origins(places, tree) if path.endswith(".py") and path not in files]:
        raise UntestableError(f"{repository.name} is a partial clone that lacks {lacking[0]} of {short(commit)}")
    return {path: content for path, content in files.items() if not _is_stamped(path, layout)}


def origin_of(path: str, layout: Layout, tree: Tree) -> str | None:
    """The path in the tree of an installed file."""
    return _origins(places_in(layout, tree), tree).get(path)


def may_hold_the_package(path: str, layout: Layout) -> bool:
    """Whether a path in the tree can be the package's, wherever that lies at the time."""
    parts = path.split("/")
    return any(
        _is_within(path, place.in_tree) or (place.installed in parts and not _is_aside(parts, place.installed))
        for place in layout.places
    )


def places_in(layout: Layout, tree: Tree) -> list[Place]:
    """Where the package is in one commit: at a place that a release had it, or else in a folder of its name."""
    modules = [path for path in tree if path.endswith(".py")]

    def weight(folder: str) -> tuple[bool, int]:
        return folder in tree or f"{folder}/{_INIT}" in tree, sum(_is_within(path, folder) for path in modules)

    places = []
    for installed in dict.fromkeys(place.installed for place in layout.places):
        known = [place.in_tree for place in layout.places if place.installed == installed]
        # A package that has moved may leave a few files behind. Only a namespace has no __init__.py anywhere.
        found = [folder for folder in known if weight(folder)[0]]
        if not found and "/" not in installed:
            named = {
                "/".join(parts[: parts.index(installed) + 1])
                for parts in (path.split("/") for path in modules)
                if installed in parts and not _is_aside(parts, installed)
            }
            whole = [folder for folder in sorted(named) if f"{posixpath.dirname(folder)}/{_INIT}" not in tree]
            found = [folder for folder in (*known, *whole) if weight(folder)[0] or _is_namespace(folder, modules)]
        if found:
            places.append(Place(installed, max(found, key=weight)))
    return places


def _is_namespace(folder: str, modules: Iterable[str]) -> bool:
    """Whether it holds more than what a build reads, such as __about__.py."""
    return any(_is_within(path, folder) and not path.startswith(f"{folder}/__") for path in modules)


def _is_stamped(path: str, layout: Layout) -> bool:
    return path in layout.generated and bool(_VERSION_FILE.search(path))


def _is_aside(parts: Sequence[str], name: str) -> bool:
    return bool(_ASIDE.intersection(parts[: parts.index(name)]))


def _regular(tree: Tree) -> Tree:
    return {path: blob for path, blob in tree.items() if not blob.is_link}


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def _upper_levels(path: str) -> list[str]:
    top, *rest = path.split("/")
    return [top, f"{top}/{rest[0]}"] if len(rest) > 1 else [top]


def _blob_hash(content: bytes, like: str) -> str:
    """`like` is any hash of the repository, whose length tells its kind."""
    kind = "sha256" if len(like) == 64 else "sha1"
    return hashlib.new(kind, b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def _best_match(installed: str, own: Mapping[str, str], tree: Tree, by_name: Mapping[str, list[str]]) -> str | None:
    """The place in the tree that has the most of these modules. Under another name it must have most of them."""
    present: defaultdict[str, set[str]] = defaultdict(set)
    identical: Counter[str] = Counter()
    for path, sha in own.items():
        inner = path.removeprefix(installed)
        for other in by_name.get(posixpath.basename(path), ()):
            if other.endswith(inner):
                folder = other.removesuffix(inner)
                present[folder].add(inner)
                identical[folder] += tree[other].sha == sha

    def is_namesake(folder: str) -> bool:
        return posixpath.basename(folder) == posixpath.basename(installed)

    def is_plausible(folder: str) -> bool:
        # Any package has an __init__.py, and many have the same empty one.
        telling = present[folder] - {f"/{_INIT}"} or (identical[folder] and own[installed + f"/{_INIT}"] not in _EMPTY)
        return is_namesake(folder) or bool(telling and 2 * len(present[folder]) > len(own))

    def rank(folder: str) -> tuple[int, int, bool, bool, int]:
        is_aside = bool(_ASIDE.intersection(folder.split("/")))
        return len(present[folder]), not is_aside, bool(identical[folder]), is_namesake(folder), -len(folder)

    return max(filter(is_plausible, sorted(present)), key=rank, default=None)


_EMPTY = {_blob_hash(b"", like="0" * digits) for digits in (40, 64)}


def _origins(places: Iterable[Place], tree: Tree) -> dict[str, str]:
    """Each installed path's path in the tree."""
    return {
        place.installed + path.removeprefix(place.in_tree): path
        for place in places
        for path in tree
        if _is_within(path, place.in_tree)
    }


def _installed(repository: Repository, commit: str, places: Sequence[Place], tree: Tree) -> dict[str, bytes]:
    origins = _origins(places, tree)
    files = repository.contents(commit, {path: tree[origin] for path, origin in origins.items()})
    names = {_import_name(place.in_tree, tree): _dotted(place.installed) for place in places}
    if not (renames := {old: new for old, new in names.items() if old != new}):
        return files
    return {
        path: _renamed(content, renames, names.values(), path) if path.endswith(".py") else content
        for path, content in files.items()
    }


def _dotted(path: str) -> str:
    return path.removesuffix(".py").replace("/", ".")


def _import_name(folder: str, tree: Tree) -> str:
    """What the code in the tree calls it."""
    root = posixpath.dirname(folder)
    while root and f"{root}/{_INIT}" in tree and posixpath.basename(root) != "src":
        root = posixpath.dirname(root)
    return _dotted(folder.removeprefix(f"{root}/") if root else folder)


def _renamed(content: bytes, renames: Mapping[str, str], installed: Collection[str], path: str) -> bytes:
    """With the imports that the project's build gives it."""
    text = content.decode(errors="surrogateescape")
    names = "|".join(map(re.escape, sorted(renames, key=len, reverse=True)))
    text = re.sub(rf"(?<![\w/@])({names})(?![\w/])", lambda found: renames[found[0]], text)
    # A part that is published on its own has no parent to import from.
    for parent in {name.rpartition(".")[0] for name in renames} - {"", *installed}:
        text = text.replace(f"from {parent} import ", f"from {path.partition('/')[0]} import ")
    return text.encode(errors="surrogateescape")
