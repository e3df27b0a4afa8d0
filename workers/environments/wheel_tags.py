"""Which of a release's files this machine can install."""

from collections.abc import Sequence
from functools import cache

from packaging import tags
from pypi_simple import DistributionPackage

from bisector.locks.markers import allows


def _tags(file: DistributionPackage) -> frozenset[tags.Tag]:
    """Taken from the name's end alone, since the rest of an old wheel's name may not be valid."""
    parts = file.filename.removesuffix(".whl").split("-")
    return tags.parse_tag("-".join(parts[-3:])) if file.package_type == "wheel" and len(parts) >= 5 else frozenset()


@cache
def _platforms() -> tuple[str, ...]:
    return tuple(tags.platform_tags())


@cache
def _supported(python: str) -> frozenset[tags.Tag]:
    version = 3, int(python.partition(".")[2])
    name = f"cp3{version[1]}"
    compiled = tags.cpython_tags(version, [f"{name}m" if version < (3, 8) else name], _platforms())
    return frozenset([*compiled, *tags.compatible_tags(version, name, _platforms())])


def is_compiled_for_here(file: DistributionPackage) -> bool:
    """For any Python."""
    return any(tag.platform in _platforms() for tag in _tags(file))


def installs(files: Sequence[DistributionPackage], python: str) -> bool:
    """From a wheel, or from an sdist if the release has no compiled wheel for another Python."""
    files = [file for file in files if allows(file.requires_python or "", python)]
    if any(_tags(file) & _supported(python) for file in files):
        return True
    return not any(map(is_compiled_for_here, files)) and any(file.package_type == "sdist" for file in files)
