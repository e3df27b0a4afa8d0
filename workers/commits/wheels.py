"""An installed release, as its repository is compared with it: its files, its links and its tag."""

import contextlib
import re
from dataclasses import dataclass, replace
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bisector.commits import Layout
from bisector.index import upstream
from bisector.spec import Spec
from workers.commits import declarations, layout, tags
from workers.commits.git import GitError
from workers.commits.repository import Repository
from workers.environments.installer import installed_files
from workers.execution.venv import Venv

_COMPILED = re.compile(r"\.so(\.|$)")
_MOST_TAGS = 4


@dataclass(frozen=True)
class Wheel:
    """`files` has the content of its Python and of its small files; the others are empty."""

    package: str
    version: str
    files: dict[str, bytes]
    links: tuple[tuple[str, str], ...]
    needs: frozenset[str]

    @property
    def is_compiled(self) -> bool:
        return any(map(_COMPILED.search, self.files))


def why_not_built(spec: Spec, package: str) -> str | None:
    """Why the commits of a package with compiled code cannot be run, if they cannot."""
    if upstream.needs_submodules(package):
        instead = "; --nightly narrows it to a day" if package == "torch" and not spec.nightly else ""
        return f"{package} has compiled code that Bisector cannot build{instead}"
    return None if spec.build else f"{package} has compiled code, so each commit needs a build; --build does that"


def own_files(venv: Venv, package: str) -> list[str]:
    """Without its metadata and bytecode."""
    return [path for path in installed_files(venv, package) if not re.search(r"\.dist-info/|\.pyc$", path)]


def read(venv: Venv, package: str) -> Wheel:
    root = venv.site_packages
    installed = next(iter(metadata.distributions(name=package, path=[str(root)])))
    files = {
        path: file.read_bytes() if path.endswith(".py") or file.stat().st_size < 4096 else b""
        for path in own_files(venv, package)
        if (file := root / path).is_file()
    }
    links = [line.partition(",")[::2] for line in installed.metadata.get_all("Project-URL", [])]
    links += [(label, url) for label in ("Home-page", "Download-URL") for url in installed.metadata.get_all(label, [])]
    needs = set()
    for line in installed.requires or ():
        with contextlib.suppress(ValueError):
            if "extra" not in str((need := Requirement(line)).marker):
                needs.add(canonicalize_name(need.name))
    return Wheel(package, installed.version.partition("+")[0], files, tuple(links), frozenset(needs))


def layout_near(wheel: Wheel, repository: Repository, commit: str) -> Layout:
    """For a commit that the user named, which is run even where no tag proves the layout."""
    with contextlib.suppress(GitError):
        return tagged(wheel, repository)[1]
    found = layout.learn(wheel.files, repository, commit).layout
    if not found.places and not wheel.is_compiled:
        raise GitError(f"the files of {wheel.package} are not in {repository.name}; check --repository")
    return _with_declarations(found, wheel, repository, commit)


def tagged(wheel: Wheel, repository: Repository) -> tuple[str, Layout]:
    """The commit that the wheel was made from, which has to reproduce its Python; and the layout that does so."""
    release = f"{wheel.package} {wheel.version}"
    if not (names := tags.tags_of(wheel.package, wheel.version, repository.tags)):
        raise GitError(f"{repository.name} has no tag for {release}")
    fits = {}
    for name in names[:_MOST_TAGS]:
        fit = layout.learn(wheel.files, repository, repository.tags[name])
        # An extension module on its own has no Python to compare.
        if fit.is_proven or not any(path.endswith(".py") for path in wheel.files):
            fits[name] = fit
            if not fit.missed:
                break
    if not fits:
        raise GitError(f"the tag {names[0]} of {repository.name} does not reproduce the Python files of {release}")
    best = min(fits, key=lambda name: fits[name].missed)
    return repository.tags[best], _with_declarations(fits[best].layout, wheel, repository, repository.tags[best])


def _with_declarations(found: Layout, wheel: Wheel, repository: Repository, commit: str) -> Layout:
    return replace(found, declarations=declarations.learn(found, wheel.needs, repository, commit))
