"""Which repository a package comes from."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from bisector.commits import Layout, Source
from bisector.index import repositories, upstream
from bisector.settings import Settings
from bisector.spec import Spec
from workers.commits.git import GitError
from workers.commits.repository import Repository, opened
from workers.commits.wheels import Wheel
from workers.execution.task import Task


@contextlib.contextmanager
def repository_of(
    settings: Settings, spec: Spec, package: str, wheel: Callable[[], Wheel], task: Task
) -> Iterator[Repository]:
    """The user's, the known one, or the one that the package's metadata links to. `wheel` is read only for that."""
    given = spec.repository if package == spec.package or spec.locks else None
    name = given or upstream.repository_of(package) or repositories.linked(wheel().links, settings.git_host_url)
    # One repository may hold both the package that was bisected and the dependency at fault.
    if not (name := name or spec.repository):
        raise GitError(f"the metadata of {package} names no repository on GitHub; give it with --repository")
    with opened(settings, name, task) as repository:
        yield repository


def source(spec: Spec, package: str, repository: Repository, commit: str, layout: Layout) -> Source:
    known = upstream.repository_of(package)
    page = repository.page or (f"{repositories.GITHUB}/{known}" if known else "")
    # A build generates its own files.
    layout = replace(layout, generated=()) if spec.build else layout
    return Source(package, commit, layout, spec.build, repository.name, repository.public_address, page)
