"""What a question would do, said before anything runs."""

import math
import shlex

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bisector.index.client import PAGE_SECONDS, Index, first_upload
from bisector.report.schemas import Preview
from bisector.repro import source
from bisector.repro.bundle import Repro
from bisector.repro.imports import find_imports, package_of
from bisector.repro.intake import Question

_MOST_CODE = 20_000


def preview(question: Question) -> Preview:
    spec = question.spec
    return Preview(
        package=spec.package,
        good=spec.good,
        bad=spec.bad,
        releases=0 if spec.has_git_end else len(question.releases),
        requirements=list(spec.requirements),
        notices=list(question.notices),
        command=command_line(question.repro),
        code=code_of(question.repro),
        dependencies=spec.dependencies,
        name=question.repro.name,
        unknown_imports=_unknown_imports(question),
    )


def _unknown_imports(question: Question) -> list[str]:
    """Modules that no known package provides, and that no requirement or pin is named after."""
    spec = question.spec
    named = {spec.package, *(Requirement(line).name for line in spec.requirements)}
    named |= {pin.name for lock in spec.locks or () for pin in lock.pins}
    tops = {module.partition(".")[0] for module in find_imports(question.repro).required if not package_of(module)}
    return sorted(top for top in tops if canonicalize_name(top) not in named)


def command_line(repro: Repro) -> str:
    return repro.command[-1] if repro.command[:2] == ("/bin/sh", "-c") else shlex.join(repro.command)


def code_of(repro: Repro) -> str:
    code = source.decode_python(repro.files[repro.entry], repro.entry) if repro.entry else ""
    return code if len(code) <= _MOST_CODE else f"{code[:_MOST_CODE]}\n[... {len(code) - _MOST_CODE:,} more characters]"


def download_bytes(question: Question, index: Index) -> int | None:
    """Of the releases that a search is likely to try, and of the requirements once. None if the index does not tell.

    What those depend on is known only once they are resolved, and comes on top.
    """
    last = question.releases[-1]
    tried = min(len(question.releases), 2 + math.ceil(math.log2(len(question.releases))))
    total = tried * max(release.size for release in question.releases[-tried:])
    for line in map(Requirement, question.spec.requirements):
        files = index.files(line.name, PAGE_SECONDS)
        matching = sorted(line.specifier.filter(files))
        out = [v for v in matching if not last.cutoff or (first_upload(files[v]) or last.cutoff) <= last.cutoff]
        total += max((file.size or 0 for version in out[-1:] or matching[:1] for file in files[version]), default=0)
    return total or None
