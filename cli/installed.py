"""The packages behind a repro's unfamiliar imports, by the metadata of the user's own environment."""

import os
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bisector.repro.forms import Given
from bisector.repro.imports import find_imports, package_of
from bisector.spec import Options


def providers(given: Given, options: Options) -> dict[str, str]:
    """By module, the package that has to be added for it. Between two locks, they say what is installed."""
    if options.bad_lock or not (folders := _site_packages()):
        return {}
    repro = given.read(options)
    unfamiliar = {module for module in find_imports(repro).required if not package_of(module)}
    named = {options.package, *(Requirement(line).name for line in (*options.requirements, *repro.requirements))}
    return {module: name for module, name in _installed(unfamiliar, folders).items() if name not in named}


def _site_packages() -> list[str]:
    for root in filter(None, (os.environ.get("VIRTUAL_ENV"), ".venv", os.environ.get("CONDA_PREFIX"))):
        if folders := sorted({str(path.resolve()) for path in Path(root).glob("lib/python*/site-packages")}):
            return folders
    return []


def _installed(modules: Collection[str], folders: list[str]) -> dict[str, str]:
    """Only where one package has the module. Several share a namespace such as `google`."""
    having: dict[str, set[str]] = {module: set() for module in sorted(modules)}
    for package in metadata.distributions(path=folders) if modules else ():
        # One from a path or a repository is not the index's package of that name.
        if package.read_text("direct_url.json") or not package.name:
            continue
        record = "\n" + (package.read_text("RECORD") or "")
        for module, names in having.items():
            if any(f"\n{module.replace('.', '/')}{following}" in record for following in "/."):
                names.add(canonicalize_name(package.name))
    return {module: min(names) for module, names in having.items() if len(names) == 1}
